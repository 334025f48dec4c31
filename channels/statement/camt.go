package statement

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"tollgate/internal/money"
)

const camtFormat = "camt053"

// maxEntry bounds one entry of a bank statement, with its batch, in bytes.
const maxEntry = 256 << 20

// A camt reads an ISO 20022 camt.053, of any version. A credit is a payment, and a debit a refund.
type camt struct {
	*reading
	times *times

	// Of the statement being read; a file may hold several.
	opening, closing *camtBalance
	booked           int64
	currency         string // Of all three.
}

func (r *reading) readCamt(text io.Reader, isDecoded bool) error {
	c := &camt{reading: r, times: r.newTimes(r.Zone)}
	element := &allowance{source: text, spent: fmt.Errorf("an entry is over %d MiB", maxEntry>>20)}
	decoder := xml.NewDecoder(element)
	decoder.CharsetReader = func(name string, text io.Reader) (io.Reader, error) {
		declared, err := htmlindex.Get(name)
		if err != nil || isDecoded {
			return text, err
		}
		return declared.NewDecoder().Reader(text), nil
	}
	for depth, inStatement := 0, false; ; {
		element.left = maxEntry
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		switch token := token.(type) {
		case xml.StartElement:
			switch name := token.Name.Local; {
			case name == "Stmt":
				inStatement, r.summary.Format = true, camtFormat
			case inStatement && name == "Bal":
				err = c.readBalance(decoder, &token)
			case inStatement && name == "Ntry":
				err = c.readEntry(decoder, &token, line)
			case inStatement:
				err = decoder.Skip()
			default:
				if depth++; depth > maxDepth {
					err = errors.New("the XML is nested too deeply to be a statement")
				}
			}
		case xml.EndElement:
			if inStatement {
				inStatement, err = false, c.checkBalances()
			} else {
				depth--
			}
		}
		switch syntax, isSyntax := errors.AsType[*xml.SyntaxError](err); {
		case errors.Is(err, io.EOF) && r.summary.Format == "":
			return errors.New("this is not a camt.053: it has no BkToCstmrStmt/Stmt")
		case errors.Is(err, io.EOF):
			return nil
		case isSyntax:
			return atLine(syntax.Line, errors.New("the XML is damaged or cut short: "+syntax.Msg))
		case err != nil:
			return atLine(line, err)
		}
	}
}

const maxDepth = 100

type camtAmount struct {
	Value    string `xml:",chardata"`
	Currency string `xml:"Ccy,attr"`
}

// signed returns the amount in minor units, below zero for a debit.
func (a camtAmount) signed(direction string) (amount int64, code string, err error) {
	in, err := currencyOf(a.Currency)
	if err != nil {
		return 0, "", fmt.Errorf("the Ccy is %.20q: %w", a.Currency, err)
	}
	if amount, err = money.Parse(trim(a.Value), in.decimals); err != nil || amount < 0 {
		return 0, "", fmt.Errorf("the Amt is %.40q: %w", a.Value, cmp.Or(err, errors.New("it may have no sign")))
	}
	switch fold(direction) {
	case "crdt":
		return amount, in.code, nil
	case "dbit":
		return -amount, in.code, nil
	default:
		return 0, "", fmt.Errorf("the CdtDbtInd is %.20q, not CRDT or DBIT", direction)
	}
}

type camtBalance struct {
	Type      string     `xml:"Tp>CdOrPrtry>Cd"`
	Amount    camtAmount `xml:"Amt"`
	Direction string     `xml:"CdtDbtInd"`
}

func (c *camt) readBalance(decoder *xml.Decoder, start *xml.StartElement) error {
	balance := new(camtBalance)
	err := decoder.DecodeElement(balance, start)
	switch fold(balance.Type) {
	case "opbd", "prcd":
		c.opening = balance
	case "clbd":
		c.closing = balance
	case "itbd": // A page of a long statement opens or closes with an interim balance.
		if c.opening == nil {
			c.opening = balance
		} else if c.closing == nil {
			c.closing = balance
		}
	}
	return err
}

// checkBalances stands in for a trailer.
func (c *camt) checkBalances() error {
	if c.opening == nil || c.closing == nil {
		return errors.New("the statement lacks its opening balance (OPBD or PRCD) or its closing one (CLBD), so it cannot be checked")
	}
	opening, code, openingErr := c.opening.Amount.signed(c.opening.Direction)
	closing, closingCode, closingErr := c.closing.Amount.signed(c.closing.Direction)
	if err := cmp.Or(openingErr, closingErr, c.countIn(code), c.countIn(closingCode)); err != nil {
		return fmt.Errorf("in a balance of the statement that ends here, %w", err)
	}
	if opening+c.booked != closing {
		return fmt.Errorf("the closing balance is %s, but the opening one and the booked entries come to %s: the file is cut short or edited",
			major(closing, code), major(opening+c.booked, code))
	}
	c.opening, c.closing, c.booked, c.currency = nil, nil, 0, ""
	return nil
}

// countIn refuses a second currency, since the balances could not vouch for an amount in it.
func (c *camt) countIn(currency string) error {
	if c.currency = cmp.Or(c.currency, currency); currency != c.currency {
		return fmt.Errorf("this amount is in %s, but others that the balances add up are in %s", currency, c.currency)
	}
	return nil
}

type camtEntry struct {
	Amount    camtAmount `xml:"Amt"`
	Direction string     `xml:"CdtDbtInd"`
	Reversal  string     `xml:"RvslInd"`
	Status    struct {
		Text string `xml:",chardata"` // Up to version 07.
		Code string `xml:"Cd"`
	} `xml:"Sts"`
	Day   string     `xml:"BookgDt>Dt"`
	Time  string     `xml:"BookgDt>DtTm"`
	ID    string     `xml:"AcctSvcrRef"`
	Parts []camtPart `xml:"NtryDtls>TxDtls"`
}

type camtPart struct {
	Amount      camtAmount `xml:"Amt"`
	OlderAmount camtAmount `xml:"AmtDtls>TxAmt>Amt"`
	Direction   string     `xml:"CdtDbtInd"`
	ID          string     `xml:"Refs>AcctSvcrRef"`
	EndToEnd    string     `xml:"Refs>EndToEndId"`
	Creditors   string     `xml:"RmtInf>Strd>CdtrRefInf>Ref"`
	Message     []string   `xml:"RmtInf>Ustrd"`
}

// reference prefers the one that we chose: the creditor's when we are paid, and the sender's when we pay.
func (p *camtPart) reference(isCredit bool) string {
	senders, creditors, message := trim(p.EndToEnd), trim(p.Creditors), trim(strings.Join(p.Message, " "))
	if strings.EqualFold(senders, "NOTPROVIDED") {
		senders = ""
	}
	if len(strings.Fields(message)) != 1 || len(message) > maxID { // A sentence is no reference.
		message = ""
	}
	if isCredit {
		return cmp.Or(creditors, senders, message)
	}
	return cmp.Or(senders, creditors, message)
}

func (c *camt) readEntry(decoder *xml.Decoder, start *xml.StartElement, line int) (err error) {
	var entry camtEntry
	if err := decoder.DecodeElement(&entry, start); err != nil {
		return err
	}
	whole := Row{Line: line, ChannelID: trim(entry.ID)}
	if whole.Amount, whole.Currency, err = entry.Amount.signed(entry.Direction); err != nil {
		return err
	}
	if at := trim(cmp.Or(entry.Time, entry.Day)); at != "" {
		if whole.Time, err = c.times.parse(at); err != nil {
			return fmt.Errorf("the BookgDt is %.40q: %w", at, err)
		}
	}
	if reversal := fold(entry.Reversal); reversal == "true" || reversal == "1" {
		whole.Category = "reversal"
	}
	if fold(entry.Status.Code+entry.Status.Text) != "book" {
		whole.Category, whole.Status = "not booked", Processing
	} else if err := cmp.Or(c.countIn(whole.Currency), addTo(&c.booked, whole.Amount)); err != nil {
		return err
	}
	c.summary.Rows++
	for _, row := range entry.split(whole) {
		if row.Category != "" {
			row.Kind = Other
		} else if row.Amount < 0 {
			row.Kind, row.Amount = Refund, -row.Amount
		}
		if err := cmp.Or(checkID(row.Reference), checkID(row.ChannelID), c.add(&row)); err != nil {
			return err
		}
		if err := c.each(&row); err != nil {
			return err
		}
	}
	return nil
}

// split returns a row for each transaction of an entry, with signed amounts that add up to the entry's.
func (e *camtEntry) split(whole Row) (rows []Row) {
	rest := whole
	for _, part := range e.Parts {
		row := whole
		if len(e.Parts) > 1 {
			amount, code, err := cmp.Or(part.Amount, part.OlderAmount).signed(cmp.Or(part.Direction, e.Direction))
			if err != nil || code != whole.Currency {
				return []Row{whole} // The bank does not say how the batch divides.
			}
			row.Amount = amount
		}
		row.Reference, row.ChannelID = part.reference(row.Amount >= 0), cmp.Or(trim(part.ID), whole.ChannelID)
		rows, rest.Amount = append(rows, row), rest.Amount-row.Amount
	}
	if rows == nil {
		return []Row{whole}
	}
	if rest.Amount != 0 { // Such as charges that the bank took off.
		rest.Category = cmp.Or(rest.Category, "rest of batch")
		rows = append(rows, rest)
	}
	return rows
}
