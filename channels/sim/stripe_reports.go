package sim

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

const reportLife = 24 * time.Hour

var (
	reportTypes  = []string{"balance_change_from_activity.itemized.3", "balance_change_from_activity.itemized.7"}
	usualColumns = strings.Fields("balance_transaction_id created available_on currency gross fee net reporting_category description")
	errNoReport  = fail(http.StatusNotFound, "resource_missing", "there is no such report")
)

// reportColumn returns what fills a column, or nil if there is none of that name.
func reportColumn(name string, zone *time.Location) func(row) string {
	if key, found := strings.CutPrefix(name, "payment_metadata["); found {
		return func(r row) string { return r.charge.Details.Metadata[strings.TrimSuffix(key, "]")] }
	}
	// ifRefund picks by the kind of row.
	ifRefund := func(r row, refund, payment string) string {
		if r.isRefund() {
			return refund
		}
		return payment
	}
	if key, found := strings.CutPrefix(name, "refund_metadata["); found {
		return func(r row) string { return ifRefund(r, r.Details.Metadata[strings.TrimSuffix(key, "]")], "") }
	}
	if strings.HasSuffix(name, "_utc") {
		zone = time.UTC
	}
	switch name {
	case "created", "created_utc", "available_on", "available_on_utc":
		return func(r row) string { return time.UnixMilli(r.CompletedAt).In(zone).Format(time.DateTime) }
	case "balance_transaction_id":
		return func(r row) string { return transactionID + r.key() }
	case "currency", "customer_facing_currency":
		return func(r row) string { return strings.ToLower(r.Currency) }
	case "gross", "customer_facing_amount":
		return func(r row) string { return r.major(r.gross()) }
	case "fee":
		return func(r row) string { return r.major(r.Fee) }
	case "net":
		return func(r row) string { return r.major(r.gross() - r.Fee) }
	case "reporting_category":
		return func(r row) string { return ifRefund(r, "refund", "charge") }
	case "description":
		return func(r row) string { return r.Description }
	case "source_id":
		return func(r row) string { return ifRefund(r, refundID, chargeID) + r.key() }
	case "payment_intent_id":
		return func(r row) string { return r.charge.ID }
	case "charge_id":
		return func(r row) string { return chargeID + r.charge.key() }
	case "refund_id":
		return func(r row) string { return ifRefund(r, r.ID, "") }
	case "automatic_payout_id", "automatic_payout_effective_at", "dispute_id", "customer_id":
		return func(row) string { return "" }
	}
	return nil
}

// reportType says that data is there until the end of today, so that a test need not wait for tomorrow.
func (c *stripeCall) reportType() (any, error) {
	if !slices.Contains(reportTypes, c.id) {
		return nil, errNoReport
	}
	year, month, day := c.now().In(c.zone()).Date()
	return object{
		"id": c.id, "object": "reporting.report_type", "default_columns": usualColumns,
		"data_available_start": 0, "data_available_end": time.Date(year, month, day+1, 0, 0, 0, 0, c.zone()).Unix(),
	}, nil
}

func (c *stripeCall) createReport() (any, error) {
	c.needed("report_type")
	kind := c.choice("report_type", reportTypes...)
	from := c.number("parameters[interval_start]", 0, 1<<40)
	until := c.number("parameters[interval_end]", from+1, 1<<40)
	zone, err := time.LoadLocation(c.text("parameters[timezone]"))
	c.require(err == nil, "", "parameters[timezone]", "is not a time zone")
	names := slices.Clone(c.params["parameters[columns][]"])
	for i := 0; c.params.Has(fmt.Sprintf("parameters[columns][%d]", i)); i++ {
		names = append(names, c.text(fmt.Sprintf("parameters[columns][%d]", i)))
	}
	if len(names) == 0 {
		names = usualColumns
	}
	columns := make([]func(row) string, len(names))
	for i, name := range names {
		columns[i] = reportColumn(name, zone)
		c.require(columns[i] != nil, "", "parameters[columns]", "has no "+name)
	}
	rows, err := c.rows(time.Unix(from, 0), time.Unix(until, 0))
	c.require(err == nil, "", "parameters[interval_end]", "must not be after data_available_end")
	if c.mistake != nil {
		return nil, c.mistake
	}

	d := c.offer(file{"text/csv", func(to io.Writer) {
		out, cells := csv.NewWriter(to), make([]string, len(columns))
		defer out.Flush()
		_ = out.Write(names)
		for _, r := range rows {
			for i, column := range columns {
				cells[i] = column(r)
			}
			_ = out.Write(cells)
		}
	}}, reportLife)
	d.run = object{
		"id": "frr_" + d.token, "object": "reporting.report_run", "report_type": kind, "status": "pending", "result": nil,
		"created": c.now().Unix(), "livemode": false, "parameters": object{"interval_start": from, "interval_end": until, "columns": names},
	}
	return d.run, nil
}

// retrieveReport finds a run finished the first time that it is asked after.
func (c *stripeCall) retrieveReport() (any, error) {
	d, found := c.offered(strings.TrimPrefix(c.id, "frr_"))
	if !found {
		return nil, errNoReport
	}
	run, id := maps.Clone(d.run), "file_"+d.token
	run["status"], run["succeeded_at"] = "succeeded", run["created"]
	run["result"] = object{"id": id, "object": "file", "purpose": "finance_report_run", "type": "csv", "url": c.link("v1/files/" + id + "/contents")}
	return run, nil
}

func (c *stripeCall) downloadReport() (any, error) {
	d, found := c.offered(strings.TrimPrefix(c.id, "file_"))
	if !found {
		return nil, errNoReport
	}
	return d.file, nil
}
