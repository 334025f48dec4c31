package store

import "time"

// Pacer returns a function for long work to call every few milliseconds. As far as the committer is busy,
// it rests the work for most of the time, which leaves the processors to payments.
func (s *Store) Pacer() func() {
	const restPerWork, longestRest = 9, time.Second
	began := time.Now()
	return func() {
		if s.busySince.Load() != 0 || len(s.queue) > 0 {
			time.Sleep(min(restPerWork*time.Since(began), longestRest))
		}
		began = time.Now()
	}
}
