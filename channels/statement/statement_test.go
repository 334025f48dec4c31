package statement

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(t *testing.T, yaml string) (m Mapping, err error) {
	if yaml != "" {
		path := filepath.Join(t.TempDir(), "mapping.yaml")
		must(0, os.WriteFile(path, []byte(yaml), 0o600))
		_, err = conf.Load(path, &m, m.Check)
	}
	return m, err
}

// brief is all of a row but its line.
func brief(r *Row) string {
	return strings.Join(strings.Fields(fmt.Sprintln(r.Kind, r.Category, r.Reference, r.ChannelID, r.Status, r.Amount, r.Currency,
		r.Fee, r.FeeCurrency, r.Time.Std().Format(time.DateTime))), " ")
}

func rowsOf(t *testing.T, file, mapping string) (rows []string, err error) {
	_, err = Read(strings.NewReader(file), must(load(t, mapping)), func(r *Row) error {
		rows = append(rows, brief(r))
		return nil
	})
	return rows, err
}

func gives(t *testing.T, what, file, mapping string, want ...string) {
	t.Helper()
	if got, err := rowsOf(t, file, mapping); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v and\n%s\nwant\n%s", what, err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func refuses(t *testing.T, file, mapping, want string) {
	t.Helper()
	if _, err := rowsOf(t, file, mapping); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func edit(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return out.String()
}

func zipped(namesAndTexts ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i := 0; i < len(namesAndTexts); i += 2 {
		must(must(w.Create(namesAndTexts[i])).Write([]byte(namesAndTexts[i+1])))
	}
	must(0, w.Close())
	return out.String()
}

func gbk(text string) string { return must(simplifiedchinese.GBK.NewEncoder().String(text)) }

func TestPublicSamples(t *testing.T) {
	const dir = "../../../shared/statements"
	if _, err := os.Stat(dir); err != nil {
		t.Skip("the public samples are not beside the repository")
	}
	for name, want := range map[string]string{
		"alipay/synthetic_20260302.csv.zip":     "alipay 4 CNY 15000 5000 57",
		"alipay/synthetic_empty.gbk.csv":        "alipay 0",
		"camt053/nordea_v02.xml":                "camt053 6 EUR 1010050 150050 0",
		"camt053/german_batch_v02.xml":          "camt053 4 EUR 100 1100 0",
		"stripe/balance_itemized_2025.csv":      "stripe 2 CHF 50800 0 1645",
		"wechatpay/trade_all_20190219.csv":      "wechat 45 CNY 47 14 8",
		"wechatpay/trade_all_20190219.csv.gz":   "wechat 45 CNY 47 14 8",
		"wechatpay/trade_all_legacy24.csv":      "wechat 2 CNY 2 0 0",
		"wechatpay/trade_success_truncated.csv": "line 4: the trailer gives 总交易单数 as 31, but the rows come to 1: the file is cut short or edited",
		"wechatpay/trade_refund_truncated.csv":  "line 4: the trailer gives 总交易单数 as 4, but the rows come to 1: the file is cut short or edited",
	} {
		summary, err := Read(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, name)))), Mapping{}, func(*Row) error { return nil })
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(summary.Format, " ", summary.Rows)
			for currency, totals := range summary.Totals {
				got += fmt.Sprintf(" %s %d %d %d", currency, totals.Payments, totals.Refunds, totals.Fees)
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

const genericFile = `type,reference,channel_id,amount,currency,fee,time
payment,007,ch_1,1234.50,USD,0.30,2027-01-13T10:00:00Z
refund,r1,re_1,500,JPY,,2027-01-02T11:00:00Z
dispute,007,dp_1,12.00,USD,15.00,2027-01-02T12:00:00Z
`

var genericRows = []string{
	"payment 007 ch_1 succeeded 123450 USD 30 USD 2027-01-13 10:00:00",
	"refund r1 re_1 succeeded 500 JPY 0 2027-01-02 11:00:00",
	"other dispute 007 dp_1 succeeded 1200 USD 1500 USD 2027-01-02 12:00:00",
}

func TestSavedAgain(t *testing.T) {
	for what, file := range map[string]string{
		"as it is":        genericFile,
		"gzip":            gzipped(genericFile),
		"zip":             zipped("__MACOSX/._a.csv", "\x00", "a.csv", genericFile),
		"BOM and CRLF":    "\ufeff" + edit(genericFile, "\n", "\r\n"),
		"CR":              edit(genericFile, "\n", "\r"),
		"UTF-16 and tabs": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edit(genericFile, ",", "\t"))),
		"decimal commas":  "sep=;\n" + edit(genericFile, "1234.50", "1.234,50", ",", ";", ".", ","),
		"thousands":       edit(genericFile, "1234.50", `"$1,234.50"`),
		"spaced digits":   edit(genericFile, "1234.50", "1\u00a0234.5 USD"),
		"narrow spaces":   edit(genericFile, "1234.50", "1\u202f234.5", "12.00", "＄１２．００"),
		"NUL and tab":     edit(genericFile, "007", "007\t\x00"),
		"a total":         edit(genericFile, "refund", "Total,,,1234.50,,,\nrefund"),
		"exponent":        edit(genericFile, "1234.50", "1.2345E+03"),
		"surplus zeros":   edit(genericFile, "1234.50", "01234.50000", "12.00", "12.000", "500", "500.00"),
		"letter case":     edit(genericFile, "channel_id", "Channel ID", "payment", "PAYMENT", "dispute", "Dispute", "USD", "usd"),
		"titles":          "Statement, January\n\n" + edit(genericFile, "refund", ",,,,,,\n \nrefund") + ",,,\n\n",
		"spaces":          edit(genericFile, ",007,", `, "007" ,`, ",", " , "),
		"ending commas":   edit(genericFile, "Z\n", "Z,\n"),
		"day first":       edit(genericFile, "2027-01-13T", "13/01/2027 ", "2027-01-02T", "02/01/2027 ", ":00Z", ""),
		"month first":     edit(genericFile, "2027-01-13T10:00:00Z", "1/13/27 10:00 am", "2027-01-02T", "1/2/2027 ", "Z", " UTC"),
		"other times":     edit(genericFile, "2027-01-13T10:00:00Z", "46400.4166666667", "T11:00:00Z", "T16:30:00+0530", "2027-01-02T12:00:00Z", "1798891200"),
	} {
		gives(t, what, file, "", genericRows...)
	}
}

func TestDamagedOrAmbiguous(t *testing.T) {
	semicolons := edit(genericFile, ",", ";")
	for want, file := range map[string]string{
		`line 2: reference is "4.2E+27": a spreadsheet took the id`: edit(genericFile, "007", "4.2E+27"),
		`line 3: channel_id is "4E+27"`:                             edit(genericFile, "re_1", "4E+27"),
		`line 2: amount is "1,234": the ',' could part decimals or`: edit(semicolons, "1234.50", "1,234"),
		`line 2: amount is "1.230": the '.' could part decimals or`: edit(semicolons, "1234.50", "1.230"),
		`line 4: amount is "12,00": this file's decimal mark is`:    edit(semicolons, "12.00", "12,00"),
		`line 2: amount is "1234.505": it has more decimals`:        edit(genericFile, "1234.50", "1234.505"),
		`line 2: amount is "12 34.50": it is not a plain decimal`:   edit(genericFile, "1234.50", "12 34.50"),
		`line 2: amount is "€12.50": it is not a plain decimal`:     edit(genericFile, "1234.50", "€12.50"),
		`line 2: amount is "1.23457E+11": a spreadsheet may have`:   edit(genericFile, "1234.50", "1.23457E+11"),
		`line 2: amount is ""`:                                      edit(genericFile, "1234.50", ""),
		"line 2: the amount of this payment has the wrong sign":     edit(genericFile, "1234.50", "-1"),
		`line 3: currency is "YEN"`:                                 edit(genericFile, "JPY", "YEN"),
		`line 2: time is "01/02/2027": the day could come first`:    edit(genericFile, "2027-01-13T10:00:00Z", "01/02/2027"),
		`line 2: time is "2027-02-30T10:00:00Z": it is not a time`:  edit(genericFile, "01-13", "02-30"),
		`line 2: time is "2027-01-13T24:00:00Z": it is not a time`:  edit(genericFile, "T10", "T24"),
		"line 2: the header has 7 cells, and this row 8":            edit(genericFile, "1234.50", "1234,50"),
		`line 4: the header has 7 cells, and this row, "dispute"`:   genericFile[:len(genericFile)-34],
		"line 3: a quote opens a cell in this row, and none closes": edit(genericFile, "re_1", `"re_1`),
		"line 5: the row is over 1 MiB":                             genericFile + strings.Repeat("x", 2<<20),
		"line 1: as a header of the generic format, this lacks":     edit(genericFile, "amount", "sum"),
		`line 1: two columns are named "fee"`:                       edit(genericFile, "time\n", "time,fee\n"),
		`line 3: reference is "r\xe9": it is not UTF-8`:             edit(genericFile, "r1", "r\xe9"),
		"line 5: the total is 9.00, but":                            genericFile + "Total,,,9.00,,,\n",
		"none of the first 100 rows is the header":                  "a,b\n1,2\n",
		"the file is empty":                                         "\ufeff\r\n",
		"the gzip is cut short":                                     gzipped(genericFile)[:80],
		"the zip or workbook is damaged":                            zipped("a.csv", genericFile)[:80],
		"add up to more than":                                       genericFile + strings.Repeat("payment,a,,10000000000000,USD,,\n", 9300),
	} {
		refuses(t, file, "", want)
	}
}

func TestTotalsAreNoPayments(t *testing.T) {
	const least = "{columns: {reference: id, amount: sum}, currency: EUR}"
	want := []string{"payment a succeeded 500 EUR 0 1970-01-01 00:00:00", "payment total-1 succeeded 100 EUR 0 1970-01-01 00:00:00"}
	for _, label := range []string{"Grand total", "TOTAL EUR", "Total (EUR):", "SUM", "Gesamtsumme", "合计："} {
		gives(t, label, "id,sum\na,5\ntotal-1,1\n"+label+",6\n", least, want...)
	}
	gives(t, "subtotals", "id,sum\na,5\nSubtotal,5\ntotal-1,1\nSubtotal,1\nTotal,6\n", least, want...)
	refuses(t, "id,sum\na,5\nGrand total,6\n", least, "line 3: the total is 6.00")
}

func TestARefundThatCameBackIsNotASecondOne(t *testing.T) {
	refuses(t, genericFile+"refund,r1,re_1,-500,JPY,,\n", "", "line 5: this refund's sign is not that of those above")
}

func TestSizeLimitHoldsAfterDecompression(t *testing.T) {
	half := genericFile + strings.Repeat("\n", 600<<10)
	for _, file := range []string{half + half[len(genericFile):], gzipped(half + half[len(genericFile):]), zipped("a", half, "b", half)} {
		_, err := read(strings.NewReader(file), Mapping{}, 1<<20, func(*Row) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "over 1 MiB, once decompressed") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRowsAreNumberedAndCanBeKept(t *testing.T) {
	file, stop := genericFile+"\"two\nlines\",,,1,USD,,\n\n", errors.New("stop")
	file += "payment,next,,1,USD,,\n" + strings.Repeat("\n", 300_000) // Enough to overwrite the buffer.
	var rows []*Row
	_, err := Read(strings.NewReader(file+"last,,,1,USD,,"), Mapping{}, func(r *Row) error {
		if rows = append(rows, r.Clone()); r.Category == "last" {
			return stop
		}
		return nil
	})
	if !errors.Is(err, stop) || brief(rows[0]) != genericRows[0] || rows[3].Line != 5 || rows[4].Line != 8 {
		t.Errorf("got %v, %+v, %+v, %+v", err, rows[0], rows[3], rows[4])
	}
}

func TestMapping(t *testing.T) {
	const file = "Art;Beleg;Gutschrift;Stand;Cent;Gebühr;Datum\nVerkauf;A1;;OK;1.250;-30;01/07/2027 12:00\nStorno;A1;G1;offen;-250;0;02/07/2027\nSumme;;;;1.000;;\n"
	const mapping = `
columns: {type: Art, reference: Beleg, refund_reference: Gutschrift, status: Stand, amount: Cent, fee: Gebühr, time: Datum}
types: {payment: [Verkauf], refund: [Storno]}
statuses: {succeeded: [OK], processing: [offen]}
currency: eur
minor_units: true
negative_fees: true
decimal: comma
date_order: dmy
time_zone: Europe/Berlin
encoding: windows-1252
`
	latin := edit(file, "ü", "\xfc")
	gives(t, "every setting", latin, mapping,
		"payment A1 succeeded 1250 EUR 30 EUR 2027-07-01 10:00:00", "refund G1 processing 250 EUR 0 EUR 2027-07-01 22:00:00")
	refuses(t, edit(latin, "offen", "weg"), mapping, `line 3: Stand is "weg"`)
	refuses(t, edit(latin, "Beleg", "Nr"), mapping, "lacks the columns: Beleg")

	const least = "{columns: {reference: id, amount: sum}, currency: KWD}"
	gives(t, "by sign", "id,sum\na,1.234\nb,(0.5)\nc,0.5-\n", least, "payment a succeeded 1234 KWD 0 1970-01-01 00:00:00", "refund b succeeded 500 KWD 0 1970-01-01 00:00:00", "refund c succeeded 500 KWD 0 1970-01-01 00:00:00")
	refuses(t, "id,sum\na,1\n,1\n", least, "line 3: this payment has neither our reference nor")

	for yaml, want := range map[string]string{
		"format: paypal":                                 "format: use one of wechat",
		"{format: stripe, currency: USD}":                "currency: this goes with columns",
		"columns: {amount: a, currency: c}":              "columns.reference: name the column",
		"columns: {reference: r, amount: a}":             "currency: give either",
		"columns: {reference: r, amount: a, type: t}":    "types: give columns.type and its words",
		edit(mapping, "[Storno]", "[Storno, VERKAUF]"):   `"VERKAUF" is listed twice`,
		"{encoding: klingon, date_order: x, decimal: y}": "encoding: write an encoding",
	} {
		if _, err := load(t, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

func TestUsualTimesAgreeWithTheLibrary(t *testing.T) {
	for _, name := range []string{"UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"} {
		zone := clock.MustZone(name)
		parser := new(reading).newTimes(zone)
		for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() == 2027; at = at.Add(1999 * time.Second) {
			text := at.Format(time.DateTime)
			if got, want := must(parser.parse(text)), clock.At(must(time.ParseInLocation(time.DateTime, text, zone.Location()))); got != want {
				t.Fatalf("%s in %s: got %d, want %d", text, name, got, want)
			}
		}
	}
}

func TestWorkbook(t *testing.T) {
	workbook := func(reference any, change func(*excelize.File)) string {
		book := excelize.NewFile()
		must(book.NewSheet("Day"))
		change(book)
		for cell, row := range map[string][]any{
			"A1": {"Statement"},
			"A3": {"type", "reference", "amount", "currency", "time", "channel_id", "fee"},
			"A5": {"payment", reference, 0, "USD", time.Date(2027, 1, 2, 23, 59, 59, 0, time.UTC)},
		} {
			must(0, book.SetSheetRow("Day", cell, &row))
		}
		must(0, book.SetCellDefault("Day", "C5", "19.989999999999998"))
		must(0, book.SetCellStyle("Day", "C5", "C5", must(book.NewStyle(&excelize.Style{NumFmt: 1})))) // Shown as 20.
		return must(book.WriteToBuffer()).String()
	}
	const long = "4200000263201902160"
	same, yes := func(*excelize.File) {}, true
	want := "payment " + long + " succeeded 1999 USD 0 2027-01-02 23:59:59"
	gives(t, "as stored", workbook(long, same), "", want)
	gives(t, "from 1904", workbook(long, func(b *excelize.File) { must(0, b.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &yes})) }), "", want)
	refuses(t, workbook(4200000263201900000, same), "", `line 5: reference is "4.2000002632019E+18": a spreadsheet took`)

	two := workbook(long, func(b *excelize.File) {
		must(0, b.SetSheetRow("Sheet1", "A1", &[]string{"type", "reference", "amount", "currency", "time", "channel_id", "fee"}))
	})
	refuses(t, two, "", `the sheets "Sheet1" and "Day" both`)
	gives(t, "a named sheet", two, "sheet: Day", want)
	refuses(t, zipped("xl/workbook.xml", "", "xl/worksheets/sheet1.xml", "<sheetData><row>"), "", "the workbook cannot be read")
}
