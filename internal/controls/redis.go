package controls

import (
	"maps"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/redis/rueidis"

	"tollgate/internal/problem"
	"tollgate/internal/redis"
)

// revisionKey is where a document in Redis says how new it is: the Unix milliseconds of its last change, or later.
const revisionKey = "revision"

// swap replaces the text if it is the one expected, and answers what is there afterwards.
var swap = rueidis.NewLuaScript(`
local text = redis.call('GETEX', KEYS[1], 'EX', 86400) or ''
if text ~= ARGV[1] or ARGV[2] == '' then return {0, text} end
redis.call('SET', KEYS[1], ARGV[2], 'EX', 86400)
return {1, ARGV[2]}`)

var errNoRedis = problem.Unavailable.New("the controls are in Redis, which is down or has only just come back; look at them, and try again shortly")

// InRedis returns an Original for gateways that have no Tollgate cell. It starts from this one's saved copy.
// A gateway whose copy is newer than what Redis has puts it back, so Redis may lose its data.
func InRedis(conn *redis.Conn, saved Document, now func() time.Time) Original {
	r := &inRedis{conn: conn, now: now, copy: saved}
	return r.sync
}

type inRedis struct {
	conn *redis.Conn
	now  func() time.Time
	copy Document // The newest that has been seen.
}

func (r *inRedis) sync(change *Change) (Document, error) {
	if change != nil && !r.conn.Settled() { // Or it might be made to an old copy, and undo what the others are bringing back.
		return nil, errNoRedis
	}
	const tries = 50
	var stored string
	var offered []byte
	for range tries {
		answer, err := redis.Eval(r.conn, swap, rueidis.RedisResult.ToArray, []string{r.conn.Key("controls")}, stored, string(offered))
		if err != nil {
			return nil, errNoRedis
		}
		swapped, _ := answer[0].AsBool()
		stored, _ = answer[1].ToString()
		var theirs Document
		current := json.Unmarshal([]byte(stored), &theirs) == nil && theirs.revision() >= r.copy.revision()
		if current {
			r.copy = theirs
		}
		if swapped || change == nil && (current || len(r.copy) == 0) {
			return r.copy, nil
		}
		next, err := r.changed(change)
		if err == nil {
			offered, err = json.Marshal(next, json.Deterministic(true))
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, problem.Overloaded.New("too many are changing the controls at once; try again shortly")
}

func (r *inRedis) changed(change *Change) (Document, error) {
	if change == nil {
		return r.copy, nil
	}
	before := maps.Clone(r.copy)
	delete(before, revisionKey)
	next, err := before.With(*change)
	if err == nil {
		next[revisionKey] = strconv.AppendInt(nil, max(r.copy.revision()+1, r.now().UnixMilli()), 10)
	}
	return next, err
}

func (d Document) revision() int64 {
	revision, _ := strconv.ParseInt(string(d[revisionKey]), 10, 64) // Zero, if it has none.
	return revision
}
