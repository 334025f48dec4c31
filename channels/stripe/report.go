package stripe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	sdk "github.com/stripe/stripe-go/v85"

	"tollgate/channels"
)

const reportType = "balance_change_from_activity.itemized.3"

// columns are the report's usual ones, and those that tie a row to our books.
var columns = []string{
	"balance_transaction_id", "created", "created_utc", "available_on", "currency", "gross", "fee", "net", "reporting_category", "description",
	"source_id", "payment_intent_id", "customer_facing_amount", "customer_facing_currency",
	"payment_metadata[" + referenceKey + "]", "refund_metadata[" + referenceKey + "]",
}

// Statement implements channels.Adapter. It runs a report, which may take Stripe minutes, and writes its CSV.
func (a *Adapter) Statement(ctx context.Context, day time.Time, to io.Writer) error {
	file, err := a.runReport(ctx, day)
	if err != nil {
		return err
	}
	link, err := channels.StatementLink(file.URL, a.config.URL, "files.stripe.com") // The API key goes with it.
	if err != nil {
		return err
	}
	authorize := func(request *http.Request) { request.Header.Set("Authorization", "Bearer "+string(a.config.APIKey)) }
	return channels.Download{Link: link, Authorize: authorize}.Read(ctx, a.client, func(csv io.Reader) error { return channels.CopyStatement(to, csv) })
}

func (a *Adapter) runReport(ctx context.Context, day time.Time) (*sdk.File, error) {
	const firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second
	end := day.AddDate(0, 0, 1).Unix()
	kind, err := a.api.V1ReportingReportTypes.Retrieve(ctx, reportType, nil)
	if err != nil {
		return nil, a.reportError(err)
	}
	if kind.DataAvailableEnd < end {
		return nil, channels.ErrNoStatementYet
	}
	run, err := a.api.V1ReportingReportRuns.Create(ctx, &sdk.ReportingReportRunCreateParams{
		ReportType: new(reportType),
		Parameters: &sdk.ReportingReportRunCreateParametersParams{
			IntervalStart: new(day.Unix()), IntervalEnd: &end, Timezone: new(day.Location().String()), Columns: sdk.StringSlice(columns),
		},
	})
	for pause := firstPause; err == nil && run.Status == sdk.ReportingReportRunStatusPending; pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for Stripe's report: %w", ctx.Err())
		case <-time.After(pause):
			run, err = a.api.V1ReportingReportRuns.Retrieve(ctx, run.ID, nil)
		}
	}
	switch {
	case err != nil:
		return nil, a.reportError(err)
	case run.Status != sdk.ReportingReportRunStatusSucceeded || run.Result == nil:
		return nil, fmt.Errorf("the report has failed at Stripe: %.300s", run.Error)
	}
	return run.Result, nil
}

// reportError keeps Stripe's own message, but not the SDK's, which may quote a whole answer.
func (a *Adapter) reportError(err error) error {
	return fmt.Errorf("ask Stripe for the report: %s %.300s", failure(err).Reason, a.redact([]byte(objection(err).Msg)))
}
