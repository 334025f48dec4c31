package bench

import (
	"bufio"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"tollgate/internal/money"
)

// A shape is a way to write the two files.
type shape struct {
	name             string
	reference, id    [2]int // The shortest and the longest.
	prefix           string // Of every reference.
	quote, lineBreak string
}

var shapes = []shape{
	{name: "plain", reference: [2]int{27, 27}, id: [2]int{27, 27}, lineBreak: "\n"},
	{name: "short", reference: [2]int{8, 12}, id: [2]int{8, 12}, lineBreak: "\n"},
	{name: "quoted", reference: [2]int{20, 48}, id: [2]int{20, 40}, prefix: "order, 2027/", quote: `"`, lineBreak: "\r\n"},
}

// plantEvery is how many payments there are for each difference of each class.
const plantEvery = 5000

// plantedClasses are planted in this order, at the start of every plantEvery payments.
var plantedClasses = []string{"channel_only", "ours_only", "amount", "status", "fee", "details", "duplicate"}

// write writes one side's file: ours in order of time, and theirs scattered.
func (s shape) write(path string, rows int, isTheirs bool) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	line := func(cells ...string) {
		_, _ = out.WriteString(s.quote + strings.Join(cells, s.quote+","+s.quote) + s.quote + s.lineBreak) // Flush reports errors.
	}
	line("type", "reference", "channel_id", "amount", "currency", "fee", "time", "status")
	const stride = 2_654_435_761 // A prime, so every row comes once.
	source := new(rand.PCG)
	random, day := rand.New(source), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for n := range rows {
		if isTheirs {
			n = n * stride % rows
		}
		source.Seed(uint64(n), 2) // So both sides draw the same for one payment.
		var (
			kind, status, copies = "payment", "succeeded", 1
			reference, id        = s.prefix + randomID(random, s.reference, n), randomID(random, s.id, n)
			amount, currency     = 100 + random.Int64N(100_000), []string{"USD", "USD", "EUR", "CNY", "JPY"}[random.IntN(5)]
			fee, at              = amount * 29 / 1000, day.Add(24 * time.Hour / time.Duration(rows) * time.Duration(n))
			planted              string
		)
		if random.IntN(20) == 0 {
			kind, fee = "refund", 0
		}
		if n%plantEvery < len(plantedClasses) {
			planted = plantedClasses[n%plantEvery]
		}
		switch {
		case planted == "channel_only" && !isTheirs, planted == "ours_only" && isTheirs:
			copies = 0
		case !isTheirs:
		case planted == "amount":
			amount++
		case planted == "duplicate":
			copies = 2
		case planted == "status":
			status = "failed"
		case planted == "fee":
			fee++
		case planted == "details":
			id += "x"
		}
		decimals := money.Decimals(currency)
		for range copies {
			line(kind, reference, id, money.Format(amount, decimals), currency, money.Format(fee, decimals), at.Format(time.RFC3339), status)
		}
	}
	// Once synced, it is not being written out during the timing.
	if err := cmp.Or(out.Flush(), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("write the benchmark's files: %w", err)
	}
	return nil
}

// randomID ends in n, so no two are the same.
func randomID(random *rand.Rand, length [2]int, n int) string {
	const alphabet, digitsOfN = "0123456789abcdefghjkmnpqrstvwxyz", 5
	id := make([]byte, length[0]+random.IntN(length[1]-length[0]+1))
	for i := range id {
		if id[i] = alphabet[random.IntN(len(alphabet))]; i >= len(id)-digitsOfN {
			id[i], n = alphabet[n%len(alphabet)], n/len(alphabet)
		}
	}
	return string(id)
}
