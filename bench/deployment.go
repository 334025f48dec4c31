package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	pick "math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"tollgate/channels"
	"tollgate/internal/app"
	"tollgate/internal/cluster"
	"tollgate/internal/link"
	"tollgate/internal/throwaway"
	"tollgate/payments"
	"tollgate/payments/lifecycle"
	"tollgate/payments/store"
)

// Wallets are with one merchant, and card payments go to another, which takes webhooks.
const deploymentConfig = `gateway:
  listen: %s
  routes: [{path: /v1/, limits: {per_user: 100000/s}}]
admin: {listen: %q, operators: [{name: bench, role: admin, token: %[3]s-admin}]}
tokens: {keys: [{alg: HS256, secret: %[3]s-token, merchants: [wallets, cards]}]}
merchants:
  - id: wallets
    keys:
      - id: server
        secret: %[3]s-server
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]
      - {id: wallets, secret: %[3]s-wallets, scopes: [payments:write]}
  - id: cards
    keys: [{id: cards, secret: %[3]s-cards, scopes: [payments:write]}]
    webhooks: [{name: main, url: "http://%[4]s/", secrets: [whsec_%[5]s]}]
link: {secret: %[3]s-link}
cells: [{name: cell-0, instances: ["link://127.0.0.1:0"], database: %[6]q}]
channels:
  - {name: sim, methods: [card], currencies: [USD], fee: {rate: 2%%}, generic: {url: "http://127.0.0.1:0/sim", secret: %[3]s-sim}}
simulator: {listen: "127.0.0.1:0", secret: %[3]s-sim}
` + keysConfig

const keysConfig = `encryption: {master_keys: [%[3]s-master]}
audit: {signing_key: %[3]s-audit}
`

// A deployment is one cell's books. They are served by tollgate up, or opened in this process, but not both at once.
type deployment struct {
	ctx          context.Context
	program, dir string
	database     string
	secret       string
	config       *app.Config
	users        []User
	receiver     *receiver

	up    *child
	store *store.Store
	core  *payments.Core
}

// newDeployment tops up every user's wallet. The caller closes the deployment even if that fails.
func newDeployment(ctx context.Context, program, database string) (*deployment, error) {
	return deploy(ctx, program, database, deploymentConfig)
}

// deploy is newDeployment for a program that must be given only a part of the config.
func deploy(ctx context.Context, program, database, served string) (d *deployment, err error) {
	d = &deployment{ctx: ctx, program: program, secret: rand.Text() + rand.Text()}
	if d.dir, err = os.MkdirTemp("", "tollgate-bench-"); err != nil {
		return d, err
	}
	d.database = cmp.Or(database, filepath.Join(d.dir, "cell-0.db"))
	if d.receiver, err = startReceiver(); err != nil {
		return d, err
	}
	addresses, err := throwaway.Addresses(2)
	if err != nil {
		return d, err
	}
	write := func(config string) error {
		return os.WriteFile(filepath.Join(d.dir, "tollgate.yaml"), fmt.Appendf(nil, config, addresses[0], addresses[1], d.secret,
			d.receiver.listener.Addr(), base64.StdEncoding.EncodeToString([]byte(d.secret)), d.database), 0o600)
	}
	if err = write(deploymentConfig); err == nil {
		d.config, err = app.LoadDir(d.dir)
	}
	if err = cmp.Or(err, write(served)); err != nil {
		return d, err
	}
	if d.users, err = NumberedUsers(ledgerUsers, func(user string) (string, error) { return d.config.MintToken(user) }); err != nil {
		return d, err
	}
	if err := d.serve(); err != nil {
		return d, err
	}
	topups := d.load("wallets", "card", time.Hour)
	topups.Path, topups.Amount, topups.Requests = "/v1/topups", 1_000_000_000, ledgerUsers
	_, err = topups.Run(ctx)
	return d, err
}

func (d *deployment) serve() (err error) {
	if err = d.stop(); err == nil {
		d.up, err = startChild(pinned(d.ctx, "", d.program, "up", "--dir", d.dir), d.dir, "up", d.config.Admin.Listen)
	}
	if err == nil {
		err = awaitStart(d.config.Admin.Listen)
	}
	return err
}

func (d *deployment) open() (err error) {
	if err = d.stop(); err == nil {
		d.store, err = store.Open(d.ctx, d.database, "cell-0", slog.Default())
	}
	if err == nil {
		d.core = payments.New(d.store, cluster.New(nil, link.Secrets{}), payments.Settings{
			Config: &d.config.Payments, Risk: &d.config.Risk, Vault: &d.config.Encryption, Channels: channels.NewPool(slog.Default(), time.Now),
		}, slog.Default(), time.Now)
	}
	return err
}

func (d *deployment) stop() (err error) {
	if d.up != nil {
		d.up.stop()
	}
	if d.store != nil {
		err = d.store.Close()
	}
	d.up, d.store = nil, nil
	return err
}

func (d *deployment) close() {
	_ = d.stop()
	if d.receiver != nil {
		_ = d.receiver.listener.Close()
	}
	_ = os.RemoveAll(d.dir)
}

func (d *deployment) load(merchant, method string, duration time.Duration) *Load {
	return &Load{
		Target: plainHTTP(d.config.Gateway.Listen), KeyID: merchant, Secret: d.secret + "-" + merchant, Users: d.users, Path: "/v1/payments", Method: method, Amount: 1999,
		Connections: inFlight, Duration: duration, Timeout: 20 * time.Second, Expect: []byte(`"status":"succeeded"`),
	}
}

func (d *deployment) walletPayments(duration time.Duration) (perSecond float64, count int64, err error) {
	report, err := d.load("wallets", channels.MethodBalance, duration).Run(d.ctx)
	if err != nil {
		return 0, 0, fmt.Errorf("%w\n%s", err, report)
	}
	return report.PerSecond, report.Requests, nil
}

// cardPayments stops the clock when the last payment's webhook has arrived.
func (d *deployment) cardPayments(duration time.Duration) (perSecond float64, count int64, err error) {
	before := d.receiver.count()
	report, err := d.load("cards", "card", duration).Run(d.ctx)
	if err != nil {
		return 0, 0, fmt.Errorf("%w\n%s", err, report)
	}
	answered := time.Now()
	for d.receiver.count()-before < report.Requests {
		if time.Since(answered) > time.Minute {
			return 0, 0, errors.New("some webhooks never arrived")
		}
		time.Sleep(2 * time.Millisecond)
	}
	return float64(report.Requests) / (report.Seconds + time.Since(answered).Seconds()), report.Requests, nil
}

func anyUser() *payments.Caller {
	return &payments.Caller{Merchant: "wallets", User: "user-" + strconv.Itoa(pick.IntN(ledgerUsers)), IdempotencyKey: rand.Text()}
}

// transfers has every user pay one hot wallet.
func (d *deployment) transfers(duration time.Duration) (float64, error) {
	return drive(d.ctx, inFlight, duration, 0, func(int) error {
		_, _, err := d.core.Transfer(anyUser(), payments.TransferRequest{ToUser: "hot", Amount: 100, Currency: "USD"})
		return err
	})
}

func (d *deployment) fill(count int64) error {
	_, err := drive(d.ctx, 2*inFlight, time.Hour, count, func(int) error {
		request := payments.PayRequest{OrderNo: rand.Text(), Amount: 1999, Currency: "USD", Method: channels.MethodBalance, Description: "Load test"}
		_, _, err := d.core.Pay(anyUser(), lifecycle.ForOrder, request)
		return err
	})
	if err != nil || !store.IsPostgres(d.database) {
		return err
	}
	// Years of payments have arrived in minutes. Their clearing up must not fall on the runs that follow, the baseline's included.
	db, err := sql.Open("pgx", d.database)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range []string{"VACUUM ANALYZE", "CHECKPOINT"} {
		if _, err := db.ExecContext(d.ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// bytes returns the size of the database, indexes included.
func (d *deployment) bytes() (size int64, err error) {
	driver, query := "sqlite", "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
	if store.IsPostgres(d.database) {
		driver, query = "pgx", "SELECT pg_database_size(current_database())"
	}
	db, err := sql.Open(driver, d.database)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRowContext(d.ctx, query).Scan(&size)
	return size, err
}
