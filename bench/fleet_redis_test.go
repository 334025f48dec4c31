package bench

import (
	"testing"
	"time"

	"tollgate/internal/testkit"
	"tollgate/internal/throwaway"
)

func TestEverySideSetsItsNoncesInRedis(t *testing.T) {
	if _, err := FindPeer(nginx); err != nil {
		testkit.Missing(t, nginx, InstallPeers)
	}
	if throwaway.FindRedis() != nil {
		testkit.Missing(t, "Redis", throwaway.InstallRedis)
	}
	r, err := newRig(t.Context(), buildProgram(t), scenario{alg: "HS256", users: 10, bodyBytes: 256, connections: 4, window: time.Minute, redis: true})
	defer r.close()
	if err == nil {
		err = r.prepare()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, side := range r.sides() {
		if err := r.proveRedis(side); err != nil {
			t.Errorf("%s: %v", side, err)
		}
	}
}

func TestRecoveryIsWhenTheSlowPaymentsEnd(t *testing.T) {
	for slow, want := range map[int]float64{0: 0, outageRate * 3 / 10: 0.3, 2 * outageRate: 2} {
		outcomes := make([]outcome, 2*outageRate)
		for i := range outcomes[:slow] {
			outcomes[i].took = time.Second
		}
		if got := recovery(outcomes, time.Millisecond); got != want {
			t.Errorf("with %d slow: got %g, want %g", slow, got, want)
		}
	}
}
