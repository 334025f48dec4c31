package statement

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode"
	"unicode/utf8"

	"tollgate/internal/clock"
	"tollgate/internal/money"
)

// soundRows returns the rows of a file that is accepted, having checked each, and that the summary is their sum.
func soundRows(t *testing.T, file string, mapping Mapping) (rows []*Row, accepted bool) {
	summary, err := read(strings.NewReader(file), mapping, 1<<20, func(r *Row) error {
		rows = append(rows, r.Clone())
		return nil
	})
	if err != nil {
		if errors.Is(err, io.EOF) && !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%v names no cause", err)
		}
		return nil, false
	}
	totals := map[string]*Totals{}
	in := func(currency string) *Totals {
		if totals[currency] == nil {
			totals[currency] = new(Totals)
		}
		return totals[currency]
	}
	for _, r := range rows {
		if r.Line < 1 || !money.IsCurrency(r.Currency) || r.Fee != 0 && !money.IsCurrency(r.FeeCurrency) || (r.Kind == Other) == (r.Category == "") ||
			r.Kind != Other && (r.Amount < 0 || r.Amount > money.MaxAmount) ||
			slices.ContainsFunc([]string{r.Reference, r.ChannelID, r.Category}, func(s string) bool { return len(s) > maxID || !utf8.ValidString(s) }) {
			t.Fatalf("got the row %#v", r)
		}
		if r.Status == Failed {
			continue
		}
		switch sums := in(r.Currency); r.Kind {
		case Payment:
			sums.Payments += r.Amount
		case Refund:
			sums.Refunds += r.Amount
		case Other:
			if sums.Other == nil {
				sums.Other = map[string]int64{}
			}
			sums.Other[r.Category] += r.Amount
		}
		if r.Fee != 0 {
			in(r.FeeCurrency).Fees += r.Fee
		}
	}
	if summary.Transactions != len(rows) || !reflect.DeepEqual(summary.Totals, totals) {
		t.Fatalf("%d rows do not come to\n%s", len(rows), summary)
	}
	return rows, true
}

// fuzzBill checks that a trailer does its job: a bill that is cut anywhere, or has lost a row, never passes with fewer rows.
func fuzzBill(f *testing.F, format string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, uint(len(seed)/2))
	}
	f.Fuzz(func(t *testing.T, file string, at uint) {
		mapping := Mapping{Format: format}
		rows, _ := soundRows(t, file, mapping)
		if len(rows) == 0 || !utf8.ValidString(file) {
			return
		}
		if fewer, accepted := soundRows(t, file[:at%uint(len(file))], mapping); accepted && len(fewer) < len(rows) {
			t.Errorf("it passes when cut, with %d of its %d rows", len(fewer), len(rows))
		}
		if lost := rows[at%uint(len(rows))]; lost.Kind != Other {
			lines := slices.Delete(wholeLine.FindAllString(file, -1), lost.Line-1, lost.Line)
			if fewer, accepted := soundRows(t, strings.Join(lines, ""), mapping); accepted && len(fewer) < len(rows) {
				t.Errorf("it passes without line %d", lost.Line)
			}
		}
	})
}

var wholeLine = regexp.MustCompile(`[^\r\n]*(\r\n?|\n|$)`)

func FuzzWechat(f *testing.F) {
	fuzzBill(f, wechat.name, wechatBill, gbk(edit(wechatBill, "\ufeff", "")), edit(wechatBill, "REVOKED", "\xff"))
}

func FuzzAlipay(f *testing.F) {
	const uncounted = "#退款合计：0笔，商家实收退款共0.00元\n2027001,A1,退款,茶,,,-5.00,-4.50,R2,0.03,\n"
	fuzzBill(f, alipay.name, alipayBill, gbk(alipayBill),
		edit(alipayBill, "#账号：[2088]\n", "", "备注\n", "备注\n"+uncounted, "#退款合计", "#"), edit(alipayBill, "两盒", strings.Repeat(",", 500)))
}

// fuzzTable checks that a table gives the same rows with an empty line above it.
func fuzzTable(f *testing.F, mapping Mapping, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		rows, _ := soundRows(t, file, mapping)
		if len(rows) == 0 || rows[0].Line >= maxTitleRows || !unicode.IsLower(rune(file[0])) || file[0] >= utf8.RuneSelf {
			return
		}
		lower, _ := soundRows(t, "\n"+file, mapping)
		if !slices.EqualFunc(rows, lower, func(a, b *Row) bool { return brief(a) == brief(b) && a.Line+1 == b.Line }) {
			t.Errorf("its %d rows differ from the %d under an empty line", len(rows), len(lower))
		}
	})
}

func FuzzStripe(f *testing.F) {
	fuzzTable(f, Mapping{Format: stripe.name}, stripeReport, stripeReport+"Total,,,-0.05,,,,,,,,,,\n")
}

func FuzzMapped(f *testing.F) {
	fuzzTable(f, Mapping{
		Columns: Columns{Reference: "id", Amount: "sum", Status: "state", Fee: "fee", Time: "at"}, Currency: "KWD", NegativeFees: true,
	}, "id,sum,state,fee,at\na,1.234,succeeded,-0.1,13/01/2027\nb,(0.5),failed,,\nSubtotal,0.734,,,\n", "id;sum;state;fee;at\na;1.234,50;processing;;46400,5\n")
}

func FuzzAnyFormat(f *testing.F) {
	fuzzTable(f, Mapping{}, genericFile, gzipped(genericFile), zipped("a.csv", genericFile, "b.csv", stripeReport), edit(genericFile, "dispute", strings.Repeat("Ⱥ", 127)),
		"\xff\xfe"+strings.Join(strings.Split(genericFile, ""), "\x00")+"\x00", "\x1f\x8b\x08\x08\x00\x00\x00\x00\x00\x00",
		edit(zipped("a.csv", genericFile), "\x00\x00a.csvPK", "\xff\x00a.csvPK"))
}

// A statement's balances vouch for its booked entries, which they can do only in their own currency.
func FuzzCamt(f *testing.F) {
	f.Add(camtDocument)
	f.Add(edit(camtDocument, `"EUR">3.00`, `"JPY">300`))
	f.Add(edit(camtDocument, `"EUR">19.50`, `"USD">19.50`))
	balance := regexp.MustCompile(`<Cd>(?:OPBD|CLBD)</Cd></CdOrPrtry></Tp><Amt Ccy="([A-Z]{3})">([\d.]+)</Amt><CdtDbtInd>(CRDT|DBIT)</CdtDbtInd></Bal>`)
	f.Fuzz(func(t *testing.T, file string) {
		rows, accepted := soundRows(t, file, Mapping{Format: camtFormat})
		balances := balance.FindAllStringSubmatch(file, -1)
		if !accepted || len(balances) != 2 || strings.Count(file, "<Bal") != 2 || strings.Count(file, "CLBD") != 1 {
			return
		}
		left := map[string]int64{}
		for _, b := range balances {
			amount, _ := money.Parse(b[2], money.Decimals(b[1]))
			if (b[3] == "DBIT") != strings.Contains(b[0], "CLBD") {
				amount = -amount
			}
			left[b[1]] += amount
		}
		for _, r := range rows {
			if r.Kind == Refund {
				left[r.Currency] -= r.Amount
			} else if r.Status == Succeeded {
				left[r.Currency] += r.Amount
			}
		}
		for currency, amount := range left {
			if amount != 0 {
				t.Errorf("%s is unaccounted for", money.Text(amount, currency))
			}
		}
	})
}

// The parts are fuzzed and then zipped, since any change to a zip fails its checksum.
func FuzzWorkbook(f *testing.F) {
	const (
		relations = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="r" ` +
			`Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/%s" Target="%s"/></Relationships>`
		space = ` xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"`
		book  = `<workbookPr date1904="1"/><sheets><sheet name="Day" sheetId="1" r:id="r"/></sheets>`
		texts = `<si><t>id</t></si><si><r><t>su</t></r><r><t>m</t></r></si>`
		sheet = `<row r="1"><c r="A1" t="s"><v>0</v></c><c t="s"><v>1</v></c></row>` +
			`<row r="3"><c r="A3" t="inlineStr"><is><t>a</t></is></c><c r="B3" s="1"><f>1</f><v>19.989999999999998</v></c></row>`
	)
	f.Add(book, texts, sheet)
	f.Fuzz(func(t *testing.T, b, x, s string) {
		rows, _ := soundRows(t, zipped(
			"_rels/.rels", fmt.Sprintf(relations, "officeDocument", "xl/workbook.xml"),
			"xl/_rels/workbook.xml.rels", fmt.Sprintf(relations, "worksheet", "worksheets/sheet1.xml"),
			"xl/workbook.xml", "<workbook"+space+` xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">`+b+"</workbook>",
			"xl/sharedStrings.xml", "<sst"+space+">"+x+"</sst>",
			"xl/worksheets/sheet1.xml", "<worksheet"+space+"><sheetData>"+s+"</sheetData></worksheet>",
		), Mapping{Columns: Columns{Reference: "id", Amount: "sum"}, Currency: "USD"})
		if (s == sheet && len(rows) > 0 || b+x+s == book+texts+sheet) && (len(rows) != 1 || rows[0].Amount != 1999) {
			t.Errorf("got %+v, want one row of 19.99", rows)
		}
	})
}

// Rows do not depend on how the reads are cut, and are those of encoding/csv wherever that accepts the text.
func FuzzCSV(f *testing.F) {
	f.Add("a,\"b\"\"\r\nc\",\n\n\"\",long enough for two words\r\n", uint8(0))
	f.Add(" \"a\" \t\"b\" c\t5\" cups\r\"open", uint8(2))
	f.Fuzz(func(t *testing.T, text string, which uint8) {
		separator := ",;\t|"[which%4]
		split := func(source io.Reader) (rows []string, err error) {
			for ours := newCSV(source, separator); ; {
				cells, line, err := ours.next()
				if err != nil {
					return rows, err
				} else if len(cells) > 1 || cells[0] != "" {
					rows = append(rows, fmt.Sprintf("%d %q", line, strings.Split(strings.ReplaceAll(strings.Join(cells, "\uffff"), "\r\n", "\n"), "\uffff")))
				}
			}
		}
		rows, err := split(strings.NewReader(text))
		if slowly, slowErr := split(iotest.OneByteReader(strings.NewReader(text))); !slices.Equal(rows, slowly) || err.Error() != slowErr.Error() {
			t.Fatalf("got %s, %v at once, and %s, %v byte by byte", rows, err, slowly, slowErr)
		}
		if strings.Count(text, "\r") != strings.Count(text, "\r\n") || strings.Contains(text, "\uffff") { // Only for us does a CR alone end a line.
			return
		}
		library := csv.NewReader(strings.NewReader(text))
		library.Comma, library.FieldsPerRecord = rune(separator), -1
		var want []string
		cells, refusal := library.Read()
		for ; refusal == nil; cells, refusal = library.Read() {
			if line, _ := library.FieldPos(0); len(cells) > 1 || cells[0] != "" {
				want = append(want, fmt.Sprintf("%d %q", line, cells))
			}
		}
		if errors.Is(refusal, io.EOF) && (!errors.Is(err, io.EOF) || !slices.Equal(rows, want)) {
			t.Errorf("got %s, %v; want %s", rows, err, want)
		}
	})
}

// However an amount is dressed, it is the digits that were written, with the sign that was shown.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"1234.50", "(1 234,50 €)", "EUR 1'234.5-", "１２．５", "1.2345E+03", "1,234", "12,34,567.00", "100¹", "1\u202f234,5"} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, which uint8) {
		n := numbers{mark: "\x00.,"[which%3], pointIsUsual: which&4 != 0}
		amount, err := n.parse(text, unitOf("EUR"))
		if err != nil {
			return
		}
		var bare strings.Builder
		for _, c := range strings.ReplaceAll(text, "EUR", "") {
			if c >= '！' && c <= '～' { // Full width.
				c += '!' - '！'
			}
			switch c {
			case '−', '(':
				c = '-'
			case rune(n.mark):
				c = '.'
			case '.': // It parts thousands.
				continue
			}
			if strings.ContainsRune("0123456789.-+eE", c) {
				bare.WriteRune(c)
			}
		}
		plain := bare.String()
		if digits, isNegative := strings.CutSuffix(plain, "-"); isNegative {
			plain = "-" + digits
		}
		if want, ok := new(big.Rat).SetString(plain); !ok || want.Cmp(big.NewRat(amount, 100)) != 0 {
			t.Errorf("got %d, and its digits are %s", amount, plain)
		}
	})
}

// A time does not depend on those before it, but for the order of day and month. The fast path agrees with the library.
func FuzzTime(f *testing.F) {
	f.Add("2027-03-28 01:00:00", "2027-03-28 02:30:00", uint8(1))
	f.Add("13/01/2027 10:00", "1/2/27 3:04 pm UTC", uint8(0))
	f.Add("46400.4166666667", "1798891200", uint8(2))
	f.Add("2027年1月2日", "2027-11-07T00:30:00", uint8(3))
	zones := []clock.Zone{{}, clock.MustZone("Europe/Berlin"), clock.MustZone("America/Santiago"), clock.MustZone("America/Havana"), china}
	f.Fuzz(func(t *testing.T, before, text string, which uint8) {
		zone := zones[int(which)%len(zones)]
		used, fresh := new(reading).newTimes(zone), new(reading).newTimes(zone)
		_, _ = used.parse(before)
		fresh.order = used.order
		got, err := used.parse(text)
		want, freshErr := fresh.parse(text)
		if text != "" && ((err == nil) != (freshErr == nil) || got != want) {
			t.Errorf("got %v, %v after the other, and %v, %v alone", got.Std(), err, want.Std(), freshErr)
		}
		for _, layout := range []string{time.RFC3339, time.DateTime} {
			if at, refusal := time.ParseInLocation(layout, text, zone.Location()); refusal == nil && (err != nil || got != clock.At(at)) {
				t.Errorf("got %v, %v; want %v", got.Std(), err, at.UTC())
			}
		}
		if seconds, _ := strconv.ParseUint(text, 10, 64); len(text) == 10 && seconds/1e9 == 1 && got != clock.Time(seconds*1000) {
			t.Errorf("got %v, %v for a Unix time", got.Std(), err)
		}
	})
}
