package payments_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/payments"
	"tollgate/payments/audit"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
	"tollgate/payments/vault"
)

// A trail is ann's six records, of which the first three were signed and then all.
type trail struct {
	*cell
	db        *sql.DB
	partition int
	config    *audit.Config
	signer    *audit.Signer
}

func newTrail(c *cell) *trail {
	tr := &trail{cell: c, db: c.sql(), partition: as("ann").Partition(), config: &audit.Config{SigningKey: "audit", ShipTo: c.t.TempDir()}}
	tr.signer = audit.NewSigner(c.books, tr.config, quiet, c.now)
	instances := c.instances()
	for i := range 6 {
		c.ok(errorOf(instances[i%2].Pay(as("ann"), lifecycle.ForOrder, order(int64(100+i), "card"))))
		if c.advance(time.Minute); i%3 == 2 {
			c.ok(tr.signer.Sign())
		}
	}
	return tr
}

func (tr *trail) exec(statements ...string) {
	for _, statement := range statements {
		_, err := tr.db.Exec(strings.ReplaceAll(statement, "ANN", fmt.Sprint("partition = ", tr.partition)))
		tr.ok(err)
	}
}

// rechain does what a forger who knows the format would: it makes every hash, and the head, fit the records.
func (tr *trail) rechain() {
	var previous string
	var count int64
	var updates []string
	tr.ok(tr.books.Chain(tr.t.Context(), tr.partition, 0, func(line *store.Line) bool {
		previous, count = store.Link(previous, line.Text), line.Seq
		updates = append(updates, fmt.Sprintf("UPDATE journal SET hash = '%s' WHERE ANN AND seq = %d", previous, count))
		return true
	}))
	tr.exec(append(updates, fmt.Sprintf("UPDATE partitions SET seq = %d, head = '%s' WHERE ANN", count, previous))...)
}

func (tr *trail) check(shipped ...string) string {
	report, err := audit.Verify(tr.t.Context(), []*store.Reader{tr.books.Reader}, tr.config.Trusted(), shipped)
	tr.ok(err)
	return report.String()
}

func TestTamperingIsDetected(t *testing.T) {
	const (
		columns     = "at, type, merchant, user_id, object_id, object, operator, key_id, request_id, origin, was, risk, currency, legs, available, held, previous, hash"
		unsign      = "DELETE FROM notes WHERE name LIKE 'checkpoint/%'"
		cheapenLegs = "UPDATE journal SET legs = replace(legs, '104', '4'), object = replace(object, ':104', ':4') WHERE ANN AND seq = 5"
	)
	insert := []string{
		"UPDATE journal SET seq = seq + 100 WHERE ANN AND seq >= 2", "UPDATE journal SET seq = seq - 99 WHERE ANN AND seq > 100",
		"INSERT INTO journal (id, partition, seq, " + columns + ") SELECT 'evt_forged', partition, 2, " + columns + " FROM journal WHERE ANN AND seq = 1",
	}
	cheapen := []string{
		cheapenLegs, "UPDATE payments SET amount = 4 WHERE amount = 104",
		"UPDATE accounts SET balance = balance - 100 WHERE account = 'merchant:shop'", "UPDATE accounts SET balance = balance + 100 WHERE account = 'channel:first'",
	}
	for _, tt := range []struct {
		name             string
		statements       []string
		rechain, shipped bool
		want             string
	}{
		{"nothing is touched", nil, true, true, "6 records and 6 checkpoints. 0 records are newer than their last checkpoint.\nThe audit trail is whole"},
		{"a record is edited", []string{"UPDATE journal SET user_id = 'eve' WHERE ANN AND seq = 4"}, false, false, `record 4 ("evt_`},
		{"text is moved between columns", []string{"UPDATE journal SET merchant = 'sho', user_id = 'pann' WHERE ANN AND seq = 4"}, false, false, `record 4 ("evt_`},
		{"a record is deleted", []string{"DELETE FROM journal WHERE ANN AND seq = 2"}, false, false, "record 2 is missing"},
		{"two change places", []string{"UPDATE journal SET seq = seq + 100 WHERE ANN AND seq IN (2, 3)", "UPDATE journal SET seq = 105 - seq WHERE ANN AND seq > 100"}, false, false, `record 2 ("evt_`},
		{"one is put in before the first", []string{strings.Replace(insert[2], "partition, 2, ", "partition, 0, ", 1)}, false, false, `record 0 ("evt_forged")`},
		{"one is put in", insert, false, false, `record 2 ("evt_forged") has been changed, moved or put in`},
		{"one is put in, and the chain redone", insert, true, false, "rewritten from somewhere between record 1 and record 3"},
		{"an amount is changed everywhere", cheapen, false, false, `record 5 ("evt_`},
		{"that, and the chain redone", cheapen, true, false, "rewritten from somewhere between record 4 and record 6"},
		{"a whole chain is removed", []string{"DELETE FROM journal WHERE ANN"}, true, false, "record 1 is missing: the chain ends before it, yet was signed up to record 6"},
		{"that, and the partition disowned", []string{"DELETE FROM journal WHERE ANN", "UPDATE partitions SET owner = '' WHERE ANN"}, true, false, "none of these cells has it"},
		{"that, and every checkpoint", []string{"DELETE FROM journal WHERE ANN", unsign}, true, false, "there is no good checkpoint"},
		{"the tail is cut behind a shipped checkpoint", []string{"DELETE FROM journal WHERE ANN AND seq > 3", unsign + ` AND body LIKE '%"seq":6%'`}, true, true, "record 4 is missing"},
		{"a checkpoint is edited to match", []string{`UPDATE notes SET body = replace(body, '"seq":6', '"seq":3')`}, false, false, "its signature is wrong"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			onEachDatabase(t, func(t *testing.T, c *cell) {
				tr := newTrail(c)
				c.damaged = true
				if tr.exec(tt.statements...); tt.rechain {
					tr.rechain()
				}
				if slices.Equal(tt.statements, cheapen) {
					equal(t, "what the books alone show", c.faults(), nil)
				}
				var shipped []string
				if tt.shipped {
					shipped = []string{tr.config.ShipTo}
				}
				if got := tr.check(shipped...); !strings.Contains(got, tt.want) || strings.Contains(got, "is whole") != (tt.statements == nil) {
					t.Errorf("got %s, want %s", got, tt.want)
				}
			})
		})
	}
}

func TestAForgeryIsNeverSigned(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		tr := newTrail(c)
		c.damaged = true
		tr.exec("UPDATE journal SET user_id = 'eve' WHERE ANN AND seq = 4")
		tr.rechain()
		restarted := audit.NewSigner(c.books, tr.config, quiet, c.now)
		for _, signer := range []*audit.Signer{tr.signer, restarted} {
			equal(t, "the refusal", strings.Contains(code(signer.Sign()), "is no longer as it was signed"), true)
		}
		forger := audit.NewSigner(c.books, &audit.Config{SigningKey: "another"}, quiet, c.now)
		tr.exec("DELETE FROM notes WHERE name LIKE 'checkpoint/%'")
		c.ok(forger.Sign())
		equal(t, "another key's checkpoint is refused", strings.Contains(tr.check(), "which is not among those given"), true)
	})
}

func TestExportSaysWhoWhenAndWhat(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		c.topUp("ann", 500)
		c.advance(time.Second)
		from, caller := clock.At(c.now()), as("ann")
		caller.KeyID, caller.RequestID, caller.Origin = "app", "req-1", payments.Origin{IP: "192.0.2.7", Device: "phone"}
		c.ok(c.hold(caller, "room", 200))
		c.advance(time.Second)
		c.ok(errorOf(c.ConfirmHold(caller, "room", payments.ConfirmRequest{})))
		c.advance(time.Second)
		c.topUp("ann", 1)

		var out bytes.Buffer
		c.ok(audit.Export(t.Context(), c.books.Reader, from, clock.At(c.now()), &out))
		var got []string
		for line := range bytes.Lines(out.Bytes()) {
			var e audit.Entry
			c.ok(json.Unmarshal(line, &e))
			revealed, err := c.Reveal(operator, e.ID, payments.RevealRequest{Reason: "a test"})
			c.ok(err)
			got = append(got, fmt.Sprint(e.Type, " ", e.KeyID, " ", e.User, " ", e.RequestID, " was ", e.Was, " ", *e.Wallet, *revealed.Origin))
		}
		equal(t, "records", got, []string{
			"hold.held app ann req-1 was  [{EUR 500 0} {EUR 300 200}] {192.0.2.7 phone}",
			"hold.confirmed app ann req-1 was held [{EUR 300 200} {EUR 300 0}] {192.0.2.7 phone}",
		})
	})
}

func TestMasterKeyRotationChangesNoHash(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		tr, r := newTrail(c), order(5, "card")
		r.Payer = lifecycle.Payer{Name: "Ann Example", Email: "ann@example.com", Phone: "+44 7700 900123"}
		p, _, err := c.Pay(as("ann"), lifecycle.ForOrder, r)
		c.ok(err)
		equal(t, "the masked payer", *p.Payer, lifecycle.Payer{Name: "A***", Email: "a***@e***", Phone: "***23"})

		onlyNew := &vault.Config{MasterKeys: []conf.Secret{"new"}}
		equal(t, "dropping the old key too soon", c.CheckMasterKeys(onlyNew), vault.ErrNoMaster)
		c.settings.Vault = &vault.Config{MasterKeys: []conf.Secret{"new", "master"}}
		c.Apply(c.settings)
		_, err = c.Rewrap()
		c.ok(err)
		c.ok(c.CheckMasterKeys(onlyNew))

		c.settings.Vault = onlyNew
		restarted := payments.New(c.books, nil, c.settings, quiet, c.now)
		revealed, err := restarted.Reveal(operator, p.ID, payments.RevealRequest{Reason: "a chargeback"})
		c.ok(err)
		equal(t, "the payer", *revealed.Payer, r.Payer)
		actions, err := c.Actions(store.Page{Limit: 9})
		c.ok(err)
		equal(t, "the journal", fmt.Sprint(len(actions), actions[0].Operator, actions[0].ObjectID, actions[0].Object), fmt.Sprint(1, "olga", p.ID, `{"reason":"a chargeback"}`))
		equal(t, "the trail is whole", strings.Contains(tr.check(tr.config.ShipTo), "is whole"), true)
	})
}
