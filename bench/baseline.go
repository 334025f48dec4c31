package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	pick "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// The baseline is the ledger that most teams write first: one PostgreSQL transaction for each transfer, with row locks.

const baselineSchema = `
	CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
	CREATE TABLE transfers (id bigserial PRIMARY KEY, idempotency_key text NOT NULL UNIQUE, amount bigint NOT NULL);
	CREATE TABLE entries (id bigserial PRIMARY KEY, transfer bigint NOT NULL, account bigint NOT NULL, amount bigint NOT NULL, balance bigint NOT NULL);
	CREATE INDEX ON entries (account, id);
	INSERT INTO accounts SELECT n, 1000000000000 FROM generate_series(0, %d) AS n;
	ANALYZE accounts`

type baseline struct {
	url         string
	connections int
}

// newBaseline makes the tables, and finds the number of connections that suits them best.
func newBaseline(ctx context.Context, url string, trial time.Duration) (*baseline, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	_, err = conn.Exec(ctx, fmt.Sprintf(baselineSchema, ledgerUsers))
	if err = errors.Join(err, conn.Close(ctx)); err != nil {
		return nil, err
	}
	best, bestRate := new(baseline), 0.0
	for _, connections := range []int{1, 2, 4, 8, 20} {
		b := &baseline{url, connections}
		rate, err := b.run(ctx, trial)
		if err != nil {
			return nil, err
		}
		if rate > bestRate {
			best, bestRate = b, rate
		}
	}
	return best, nil
}

func (b *baseline) run(ctx context.Context, duration time.Duration) (perSecond float64, err error) {
	conns := make([]*pgx.Conn, b.connections)
	for i := range conns {
		if conns[i], err = pgx.Connect(ctx, b.url); err != nil {
			return 0, err
		}
		defer conns[i].Close(ctx)
	}
	return drive(ctx, len(conns), duration, 0, func(worker int) error {
		return pgx.BeginFunc(ctx, conns[worker], func(tx pgx.Tx) error { return baselineTransfer(ctx, tx, 1+pick.IntN(ledgerUsers)) })
	})
}

// baselineTransfer pays account 0. It takes that hot row's lock as late as it can.
func baselineTransfer(ctx context.Context, tx pgx.Tx, user int) error {
	const amount, post = 100, "UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance"
	var transfer, left, total int64
	err := tx.QueryRow(ctx, "INSERT INTO transfers (idempotency_key, amount) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id", rand.Text(), amount).Scan(&transfer)
	if err == nil {
		err = tx.QueryRow(ctx, post, user, -amount).Scan(&left)
	}
	if err == nil {
		err = tx.QueryRow(ctx, post, 0, amount).Scan(&total)
	}
	if err == nil {
		_, err = tx.Exec(ctx, "INSERT INTO entries (transfer, account, amount, balance) VALUES ($1, $2, $3, $4), ($1, 0, $5, $6)",
			transfer, user, -amount, left, amount, total)
	}
	return err
}

// drive has each worker call work again and again, for a time or up to a count if that is not 0. Any failure ends it.
func drive(ctx context.Context, workers int, duration time.Duration, count int64, work func(worker int) error) (perSecond float64, err error) {
	group, ctx := errgroup.WithContext(ctx)
	var done atomic.Int64
	began := time.Now()
	for worker := range workers {
		group.Go(func() error {
			for time.Since(began) < duration && (count == 0 || done.Load() < count) {
				if err := errors.Join(ctx.Err(), work(worker)); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	err = group.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}
