package payments_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tollgate/internal/clock"
	"tollgate/internal/conf"
	"tollgate/internal/id"
	"tollgate/internal/testkit"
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
	cells     []*store.Reader
}

func newTrail(c *cell) *trail {
	tr := &trail{cell: c, db: c.sql(), partition: as("ann").Partition(), config: &audit.Config{SigningKey: "audit", ShipTo: c.t.TempDir()}}
	tr.signer, tr.cells = audit.NewSigner(c.books, tr.config, quiet, c.now), []*store.Reader{c.books.Reader}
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

// addCell opens another cell's database, with nothing in it.
func (tr *trail) addCell() *trail {
	other := &trail{cell: &cell{t: tr.t, address: filepath.Join(tr.t.TempDir(), "cell-1.db")}, partition: tr.partition}
	books, err := store.Open(tr.t.Context(), other.address, "cell-1", quiet)
	tr.ok(err)
	tr.t.Cleanup(func() { _ = books.Close() })
	other.db, tr.cells = other.sql(), append(tr.cells, books.Reader)
	other.db.SetMaxOpenConns(1)
	other.exec("ATTACH '" + tr.address + "' AS source")
	return other
}

func (tr *trail) check(shipped ...string) string {
	report, err := audit.Verify(tr.t.Context(), tr.cells, tr.config.Trusted(), shipped)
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
		cheapenLegs, "UPDATE payments SET amount = 4 WHERE amount = 104", "UPDATE movements SET amount = 4 WHERE amount = 104",
		"UPDATE accounts SET balance = balance - 100 WHERE account = 'merchant:shop'", "UPDATE accounts SET balance = balance + 100 WHERE account = 'channel:first'",
	}
	tests := []struct {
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
		{"one is put in beside the chains", []string{strings.Replace(insert[2], "partition, 2, ", "257, 1, ", 1), "UPDATE partitions SET owner = 'cell-0'"}, false, false, `"evt_forged" in cell-0 is in no chain`},
		{"a checkpoint is edited to match", []string{`UPDATE notes SET body = replace(body, '"seq":6', '"seq":3')`}, false, false, "its signature is wrong"},
	}
	onEachDatabase(t, func(t *testing.T, c *cell) {
		tr := newTrail(c)
		var putBack []string // Much quicker than new books for each.
		for _, table := range []string{"journal", "partitions", "notes", "payments", "movements", "accounts"} {
			tr.exec(fmt.Sprintf("CREATE TABLE true_%s AS SELECT * FROM %[1]s", table))
			putBack = append(putBack, "DELETE FROM "+table, fmt.Sprintf("INSERT INTO %s SELECT * FROM true_%[1]s", table))
		}
		for _, tt := range tests {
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
				t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
			}
			tr.exec(putBack...)
			tr.wantReport("put back after: "+tt.name, "is whole", tr.config.ShipTo)
		}
	})
}

func onSQLite(t *testing.T) *cell { return newCell(t, filepath.Join(t.TempDir(), "cell-0.db")) }

func (tr *trail) wantReport(what, want string, shipped ...string) {
	tr.t.Helper()
	if got := tr.check(shipped...); !strings.Contains(got, want) {
		tr.t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func TestARecordCannotHideFromExport(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	tr.exec("UPDATE journal SET id = CAST(id AS BLOB) WHERE ANN AND seq = 4")
	tr.wantReport("an id that is the same bytes, and sorts after all text", "is in no chain")
}

func TestTrailOverTwoCells(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	target := tr.addCell()
	target.exec("INSERT INTO journal SELECT * FROM source.journal WHERE ANN",
		"UPDATE partitions SET stage = 'ready', (seq, head) = (SELECT seq, head FROM source.partitions WHERE ANN) WHERE ANN")
	tr.exec("UPDATE partitions SET owner = 'cell-1', epoch = 2, stage = 'left' WHERE ANN")
	tr.wantReport("handed over, and not yet taken up", "is whole")
	equal(t, "an export that would lack it", strings.Contains(code(audit.Export(t.Context(), tr.cells, 0, clock.At(tr.now()), io.Discard)), "try again"), true)

	target.exec("UPDATE partitions SET owner = 'cell-1', epoch = 2, stage = '' WHERE ANN")
	tr.wantReport("taken up, and not yet signed there", "is whole")

	tr.exec("UPDATE partitions SET owner = 'cell-0', epoch = 1 WHERE ANN", "UPDATE journal SET user_id = 'eve'")
	tr.wantReport("forged records under an older claim", "cell-0 claims it too")

	tr.exec("UPDATE partitions SET owner = 'cell-1', epoch = 2 WHERE ANN", "DELETE FROM notes WHERE name LIKE 'checkpoint/%'")
	tr.ok(audit.NewSigner(tr.books, tr.config, quiet, tr.now).Sign())
	tr.wantReport("one cell's checkpoints are all gone", "cell-1 has no good checkpoint")
}

func TestACheckpointCutShortSpoilsNoOther(t *testing.T) {
	tr := newTrail(onSQLite(t))
	tr.damaged = true
	files, _ := filepath.Glob(filepath.Join(tr.config.ShipTo, "*"))
	text, err := os.ReadFile(files[len(files)-1])
	tr.ok(err)
	tr.ok(os.WriteFile(files[len(files)-1], append(text, text[:1000]...), 0o600))
	link := filepath.Join(t.TempDir(), "link")
	tr.ok(os.Symlink(tr.config.ShipTo, link))
	tr.wantReport("while one is being written", "is whole", link)

	tr.pay("ann", 1)
	tr.ok(tr.signer.Sign())
	tr.exec("DELETE FROM journal WHERE ANN AND seq = 7", `DELETE FROM notes WHERE body LIKE '%"seq":7%'`)
	tr.rechain()
	tr.wantReport("the one after it", "record 7 is missing", link)
}

func TestSignerFollowsAReloadAtOnce(t *testing.T) {
	c := onSQLite(t)
	signer, next := audit.NewSigner(c.books, &audit.Config{SigningKey: "old", Every: time.Hour}, quiet, c.now), &audit.Config{SigningKey: "new", Every: time.Hour}
	testkit.Background(t, signer.Run)
	db := c.sql()
	testkit.Eventually(t, "the first checkpoint", func() bool { return c.count(db, "notes WHERE name = 'checkpoint/latest'") == 1 })
	signer.Apply(next)
	testkit.Eventually(t, "one by the new key", func() bool { return c.count(db, "notes WHERE body LIKE '%"+next.Trusted()[0].String()+"%'") > 0 })
}

// A failover to a standby that was behind can take back a data key and no journal record, so nothing fences the cell.
func TestADataKeyThatTheDatabaseForgetsIsPutBack(t *testing.T) {
	c, r := onSQLite(t), order(5, "card")
	var log strings.Builder
	c.Core = payments.New(c.books, nil, c.settings, slog.New(slog.NewTextHandler(&log, nil)), c.now)
	c.pay("ann", 1)
	_, err := c.sql().Exec("DELETE FROM notes WHERE name LIKE 'data-key/%'")
	c.ok(err)
	r.Payer.Name = "Ann Example"
	p, _, err := c.Pay(as("ann"), lifecycle.ForOrder, r)
	c.ok(err)
	_, err = c.Rewrap()
	c.ok(err)
	revealed, err := payments.New(c.books, nil, c.settings, quiet, c.now).Reveal(operator, p.ID, payments.RevealRequest{Reason: "a test"})
	c.ok(err)
	equal(t, "the payer, after a restart", *revealed.Payer, r.Payer)
	equal(t, "the log, which must not say that a rotation has ended", log.String(), "")
}

func TestAReceiptConfirmsNoGuessAtAPayer(t *testing.T) {
	caller, r := as("ann"), order(5, "card")
	caller.IdempotencyKey, r.Payer.Phone = r.OrderNo, "+44 7700 900123"
	var fingerprints [2]string
	for i := range fingerprints { // The second books are those of someone who has guessed the whole call.
		c := onSQLite(t)
		c.ok(errorOf(c.Pay(caller, lifecycle.ForOrder, r)))
		c.ok(c.sql().QueryRow("SELECT fingerprint FROM idempotency_keys").Scan(&fingerprints[i]))
	}
	equal(t, "the guess matches", fingerprints[0] == fingerprints[1], false)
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
		c.ok(audit.Export(t.Context(), []*store.Reader{c.books.Reader}, from, clock.At(c.now()), &out))
		var got []string
		for line := range bytes.Lines(out.Bytes()) {
			var e audit.Entry
			c.ok(json.Unmarshal(line, &e))
			revealed, err := c.Reveal(operator, e.ID, payments.RevealRequest{Reason: "a test"})
			c.ok(err)
			got = append(got, fmt.Sprint(e.Type, " ", e.KeyID, " ", e.User, " ", e.RequestID, " was ", e.Was, " ", *e.Wallet, *revealed.Origin))
		}
		equal(t, "records", got, []string{
			"hold.held app ann req-1 was  [{EUR 500 0 <nil> <nil>} {EUR 300 200 <nil> <nil>}] {192.0.2.7 phone}",
			"hold.confirmed app ann req-1 was held [{EUR 300 200 <nil> <nil>} {EUR 300 0 <nil> <nil>}] {192.0.2.7 phone}",
		})
	})
}

func TestMasterKeyRotationChangesNoHash(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *cell) {
		tr, r := newTrail(c), order(5, "card")
		r.Payer = lifecycle.Payer{Name: "Ann Example", Email: "ann@example.com", Phone: "+44 7700 900123", IP: "192.0.2.7"}
		p, _, err := c.Pay(as("ann"), lifecycle.ForOrder, r)
		c.ok(err)
		equal(t, "the masked payer", *p.Payer, lifecycle.Payer{Name: "A***", Email: "a***@e***", Phone: "***23", IP: "1***"})
		equal(t, "the address that the channel got", c.bank.items[id.Reference(p.ID, 1)].payerIP, r.Payer.IP)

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
