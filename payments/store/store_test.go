package store_test

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"tollgate/internal/testkit"
	"tollgate/payments/ledger"
	"tollgate/payments/store"
	"tollgate/router"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// open returns an instance of cell-0, which owns partitions 0 and 1.
func open(t *testing.T, address string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), address, "cell-0", quiet)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	must(t, s.Claim([]int{0, 1}))
	return s
}

func connect(t *testing.T, address string) *sql.DB {
	driver := "sqlite"
	if store.IsPostgres(address) {
		driver = "pgx"
	}
	db, err := sql.Open(driver, address)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func run(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	must(t, err)
}

// deposit adds 1 to an account and a record to the journal, once for each key. Then it does whatever else is given.
func deposit(key string, then ...func(*store.Tx) error) *store.Command {
	slice := ledger.SliceKey("till", "EUR", 0)
	return &store.Command{Partitions: []int{0}, Want: func(tx *store.Tx) {
		tx.Receipts.Want(key)
		tx.Slices.Want(slice)
	}, Apply: func(tx *store.Tx) (err error) {
		if tx.Receipts.Get(key) != nil {
			return nil
		}
		till := cmp.Or(tx.Slices.Get(slice), &ledger.Slice{Key: slice, Account: "till", Currency: "EUR"})
		till.Balance++
		tx.Slices.Put(till)
		tx.Receipts.Put(&store.Receipt{Digest: key})
		tx.Append(&store.Record{Type: "deposit", Merchant: "shop", Object: strings.Repeat("x", 500)})
		for _, step := range then {
			err = errors.Join(err, step(tx))
		}
		return err
	}}
}

// deposits returns how many there have been, and fails unless the account and the journal agree.
func deposits(t *testing.T, r *store.Reader) (count int64) {
	t.Helper()
	must(t, r.Snapshot(t.Context(), func(r *store.Reader) error {
		till, err := r.Slices("till")
		must(t, err)
		partitions, err := r.Partitions()
		must(t, err)
		for record, err := range (store.Scan{Reader: r}).Journal() {
			if count++; err != nil || record.Seq != count {
				t.Fatalf("record %d: got %v, %v", count, record, err)
			}
		}
		if balance := append(till, new(ledger.Slice))[0].Balance; balance != count || partitions[0].Seq != count {
			t.Fatalf("the journal has %d records, its head is %d and the balance is %d", count, partitions[0].Seq, balance)
		}
		return nil
	}))
	return count
}

func wantDeposits(t *testing.T, s *store.Store, want int64) {
	t.Helper()
	if got := deposits(t, s.Reader); got != want {
		t.Fatalf("got %d deposits, want %d", got, want)
	}
}

func start(s *store.Store, c *store.Command) <-chan error {
	result := make(chan error, 1)
	go func() { result <- s.Do(c) }()
	return result
}

// stall stops the committer in the middle of a deposit, with its locks held, until resume.
func stall(t *testing.T, s *store.Store, key string) (resume func() error) {
	stalled, proceed := make(chan struct{}), make(chan struct{})
	wait := sync.OnceFunc(func() {
		close(stalled)
		<-proceed
	})
	result := start(s, deposit(key, func(*store.Tx) error {
		wait()
		return nil
	}))
	<-stalled
	resume = sync.OnceValue(func() error {
		close(proceed)
		return <-result
	})
	t.Cleanup(func() { _ = resume() })
	return resume
}

func TestReadsSeeWhatIsAcknowledgedAndWaitForNoWriter(t *testing.T) {
	testkit.OnEachDatabase(t, func(t *testing.T, address string) {
		s := open(t, address)
		for i := range int64(100) {
			must(t, s.Do(deposit(fmt.Sprint(i))))
			if till, err := s.Slices("till"); err != nil || till[0].Balance != i+1 {
				t.Fatalf("after deposit %d: got %v, %v", i+1, till, err)
			}
		}
		resume := stall(t, s, "slow")
		wantDeposits(t, s, 100)
		must(t, resume())
		wantDeposits(t, s, 101)
	})
}

func TestBadCommandSpoilsNoOtherInItsBatch(t *testing.T) {
	refusal := errors.New("refused")
	careless := func(c *store.Command) *store.Command {
		c.Want = func(*store.Tx) { panic("careless") }
		return c
	}
	tests := []struct {
		name    string
		command *store.Command
		want    string
	}{
		{"it is refused after writing", deposit("bad", func(*store.Tx) error { return refusal }), "refused"},
		{"it panics", deposit("bad", func(*store.Tx) error { panic("careless") }), "careless"},
		{"it panics while naming its rows too", careless(deposit("bad", func(*store.Tx) error { panic("careless") })), "careless"},
		{"it writes to a partition that it did not name", deposit("bad", func(tx *store.Tx) error {
			tx.Append(&store.Record{Partition: 1})
			return nil
		}), "without naming it"},
		{"the database rejects its row", deposit("bad", func(tx *store.Tx) error {
			tx.Transfers.Put(&ledger.Transfer{ID: "taken"})
			return nil
		}), "rejected a row"},
		{"its partition is another cell's", &store.Command{Partitions: []int{0, 2}, Apply: deposit("bad").Apply}, "does not serve partition"},
		{"its partition is nobody's", &store.Command{Partitions: []int{0, 3}, Apply: deposit("bad").Apply}, "does not serve partition"},
	}
	testkit.OnEachDatabase(t, func(t *testing.T, address string) {
		s, db := open(t, address), connect(t, address)
		run(t, db, "INSERT INTO transfers VALUES ('taken', 0, '', '', '', 0, '', 0, '', '', 0, '', '', 0, 0)")
		run(t, db, "UPDATE partitions SET owner = 'cell-1', epoch = 1 WHERE partition = 2")
		wantText(t, s.Claim([]int{2, 3}), "has had another owner")
		for i, tt := range tests {
			t.Run(tt.name, func(t *testing.T) {
				resume := stall(t, s, tt.name)
				var results []<-chan error
				for n, c := range []*store.Command{deposit(tt.name + "1"), deposit(tt.name + "2"), tt.command, deposit(tt.name + "3")} {
					results = append(results, start(s, c))
					testkit.Eventually(t, "the command is queued", func() bool { return s.Queued() == n+1 })
				}
				must(t, errors.Join(resume(), <-results[0], <-results[1], <-results[3]))
				wantText(t, <-results[2], tt.want)
				wantDeposits(t, s, int64(4*(i+1)))
			})
		}
	})
}

func TestOpenRefusesWhatItCannotSafelyWrite(t *testing.T) {
	testkit.OnEachDatabase(t, func(t *testing.T, address string) {
		s, db := open(t, address), connect(t, address)
		must(t, s.Close())
		wantError(t, s.Do(deposit("late")), store.ErrUnavailable)
		_, err := store.Open(t.Context(), address, "cell-1", quiet)
		wantText(t, err, `the cell "cell-0"`)

		run(t, db, "INSERT INTO migrations (version_id, is_applied) VALUES (1000, true)")
		must(t, open(t, address).Close()) // A newer schema that still allows this writer.
		run(t, db, "UPDATE cell SET min_writer = 1000")
		_, err = store.Open(t.Context(), address, "cell-0", quiet)
		wantText(t, err, "upgrade Tollgate")
	})
}

func TestSQLiteHasOneInstance(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cell.db")
	open(t, path)
	_, err := store.Open(t.Context(), path, "cell-0", quiet)
	wantText(t, err, "another process is serving")
}

func TestBackupUnderWritesAndRestore(t *testing.T) {
	dir := t.TempDir()
	live, backup, restored := filepath.Join(dir, "live.db"), filepath.Join(dir, "backup.db"), filepath.Join(dir, "restored.db")
	s := open(t, live)
	var acknowledged atomic.Int64
	var writers sync.WaitGroup
	var stop atomic.Bool
	for writer := range 4 {
		writers.Go(func() {
			for i := 0; !stop.Load() && i < 100_000; i++ {
				if err := s.Do(deposit(fmt.Sprint(writer, " ", i))); err != nil {
					t.Error("a write during the backup:", err)
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	testkit.Eventually(t, "there is something to copy", func() bool { return acknowledged.Load() >= 200 })
	before := acknowledged.Load()
	err := store.Backup(t.Context(), live, "cell-0", backup)
	stop.Store(true)
	writers.Wait()
	must(t, err)

	wantText(t, store.Backup(t.Context(), live, "cell-0", backup), "exists")
	wantText(t, store.Restore(t.Context(), backup, "cell-0", live), "another process is serving")
	wantText(t, store.Restore(t.Context(), backup, "cell-1", restored), `the cell "cell-0"`)
	must(t, store.Restore(t.Context(), backup, "cell-0", restored))
	wantText(t, store.Restore(t.Context(), backup, "cell-0", restored), "exists")
	again := open(t, restored)
	saved := deposits(t, again.Reader)
	if saved < before {
		t.Fatalf("the backup has %d deposits, but %d were acknowledged before it", saved, before)
	}
	wantError(t, again.Do(deposit("before it is confirmed")), store.ErrInDoubt)
	must(t, again.Confirm([router.Home + 1]router.Claim{}, "olga", 1, func(*store.Tx, []store.Partition, string) {}))
	wantError(t, again.Do(deposit("before it is mended")), store.ErrInDoubt)
	run(t, connect(t, restored), "UPDATE partitions SET doubt = '' WHERE doubt = 'mending'")
	must(t, again.Do(deposit("after the restore")))
	till, err := again.Slices("till")
	if must(t, err); till[0].Balance != saved+1 {
		t.Errorf("the till has %d after %d deposits", till[0].Balance, saved+1)
	}
}

// smallDisk returns a folder on a 4 MB file system of its own, and a function that takes or frees all its spare room.
func smallDisk(t *testing.T) (dir string, setFull func(bool)) {
	dir = t.TempDir()
	if exec.Command("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", dir).Run() != nil {
		testkit.Missing(t, "the right to mount a tmpfs", "go test -exec sudo -run FullDisk ./payments/store")
	}
	t.Cleanup(func() { must(t, exec.Command("umount", dir).Run()) })
	return dir, func(full bool) {
		if ballast := filepath.Join(dir, "ballast"); full {
			wantError(t, os.WriteFile(ballast, make([]byte, 4<<20), 0o600), syscall.ENOSPC)
		} else {
			must(t, os.Remove(ballast))
		}
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	for name, place := range map[string]func(t *testing.T, dir string) string{
		"sqlite": func(_ *testing.T, dir string) string { return filepath.Join(dir, "cell.db") },
		"postgres": func(t *testing.T, dir string) string { // The journal's disk. With no room for its WAL, a server stops.
			address := testkit.Postgres(t)
			must(t, open(t, address).Close())
			server, err := user.Lookup("nobody") // Mounting shows that we are root, so that is who it runs as.
			must(t, err)
			uid, _ := strconv.Atoi(server.Uid)
			must(t, errors.Join(os.Chown(dir, uid, -1), os.Chmod(filepath.Dir(dir), 0o711)))
			db := connect(t, address)
			run(t, db, "CREATE TABLESPACE small LOCATION '"+dir+"'")
			run(t, db, "ALTER TABLE journal SET TABLESPACE small")
			t.Cleanup(func() {
				run(t, db, "DROP TABLE journal")
				run(t, db, "DROP TABLESPACE small")
			})
			return address
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, setFull := smallDisk(t)
			address := place(t, dir)
			s := open(t, address)
			must(t, s.Do(deposit("0")))
			setFull(true)
			saved, err := int64(0), error(nil)
			for err == nil && saved < 10_000 {
				saved++
				err = s.Do(deposit(fmt.Sprint(saved)))
			}
			wantError(t, err, store.ErrFull)
			wantDeposits(t, s, saved)

			setFull(false)
			must(t, errors.Join(s.Trouble(), s.Do(deposit(fmt.Sprint(saved))), s.Close()))
			wantDeposits(t, open(t, address), saved+1)
		})
	}
}
