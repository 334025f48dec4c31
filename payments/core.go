// Package payments carries out a cell's commands: pay, refund, hold, transfer, and the following up of each.
//
// The rules are in ledger and lifecycle; this package loads, applies them, and saves state, entry, event and
// outbox in one commit. A channel is called only after the attempt is on disk, and never inside a transaction.
package payments

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"tollgate/channels"
	"tollgate/internal/clock"
	"tollgate/internal/cluster"
	"tollgate/internal/controls"
	"tollgate/payments/store"
	"tollgate/router"
)

// A Core is one instance of a cell.
type Core struct {
	store    *store.Store
	cells    *cluster.Cluster
	settings atomic.Pointer[Settings]
	clock    func() time.Time
	log      *slog.Logger

	keys       [router.Home + 1]atomic.Pointer[heldKey]
	complaints rate.Sometimes
	backlogs   struct{ all, here lastBacklog }

	polls   sync.WaitGroup
	polling sync.Map // How many are under way in each lane, as an *atomic.Int64.
}

// New returns a core. Background work begins with Run.
func New(books *store.Store, cells *cluster.Cluster, settings Settings, log *slog.Logger, now func() time.Time) *Core {
	c := &Core{store: books, cells: cells, clock: now, log: log, complaints: rate.Sometimes{Interval: 10 * time.Second}}
	c.Apply(settings)
	return c
}

// Apply puts checked settings in force.
func (c *Core) Apply(settings Settings) { c.settings.Store(&settings) }

// Endpoints returns what other cells may ask of this one.
func (c *Core) Endpoints() []cluster.Endpoint {
	return []cluster.Endpoint{
		hearOp.Endpoint(c.hearHere), receiveOp.Endpoint(c.receive), requeueOp.Endpoint(c.requeue), controls.HomeOp.Endpoint(c.homeControls),
		paymentsSurvey.Endpoint(c), slicesSurvey.Endpoint(c), deadLettersSurvey.Endpoint(c), unmatchedSurvey.Endpoint(c),
		actionsSurvey.Endpoint(c), riskRefusalsSurvey.Endpoint(c), whereSurvey.Endpoint(c), NoteConfigOp.Endpoint(c.noteConfig), resendSurvey.Endpoint(c),
		judgeOp.Endpoint(c.judgeHere), casesSurvey.Endpoint(c), afterSurvey.Endpoint(c), tallySurvey.Endpoint(c), settlementsSurvey.Endpoint(c),
		c.clockSurvey().Endpoint(c), backlogSurvey.Endpoint(c), searchSurvey.Endpoint(c),
	}
}

func (c *Core) now() clock.Time { return clock.At(c.clock()) }

// count adds one to a series, whose labels must come from the config or the code.
func count(format string, labels ...any) {
	metrics.GetOrCreateCounter(fmt.Sprintf(format, labels...)).Inc()
}

// A Caller is who a command is for. The zero Caller is the cell itself.
type Caller struct {
	Merchant       string
	User           string // Empty for a server key that acts for the whole merchant.
	Operator       string // Set instead of those two for an operator, who sees every merchant.
	IdempotencyKey string
	KeyID          string
	Session        Session
	Origin
	channels.Trace
}

// A Session is what a user's token says of how they signed in. It is zero without a token.
type Session struct {
	Token           string // A fingerprint.
	ACR             string
	AuthenticatedAt clock.Time
}

// Sees reports whether an object of that merchant and user is the caller's to see.
func (c *Caller) Sees(merchant, user string) bool {
	return c.Operator != "" || c.Merchant == merchant && (c.User == "" || c.User == user)
}

// Partition returns the user's.
func (c *Caller) Partition() int { return c.owner().partition }

func (c *Caller) owner() owner { return ownerOf(c.Merchant, c.User) }

// An owner is a merchant's user, to whom objects and a wallet belong.
type owner struct {
	merchant, user string
	partition      int
}

func ownerOf(merchant, user string) owner {
	return owner{merchant, user, router.Partition([]byte(user))}
}
