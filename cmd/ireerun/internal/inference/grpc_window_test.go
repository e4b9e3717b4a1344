package inference

import (
	"testing"
	"testing/synctest"
	"time"
)

// readAhead serves requests one by one, and returns the most that were under way and the longest that one took.
func readAhead(callTime time.Duration) (most int, longest time.Duration) {
	w := newWindow(time.Minute, 64, 1<<20)
	answers := make(chan func(), 1000)
	go func() {
		for answer := range answers {
			time.Sleep(callTime)
			answer()
		}
	}()
	for range cap(answers) {
		w.awaitTurn()
		entered := time.Now()
		leave := w.enter()
		w.waitWhile(func() bool {
			most = max(most, w.underWay)
			return false
		})
		answers <- func() {
			longest = max(longest, time.Since(entered))
			leave(100)
		}
	}
	close(answers)
	w.waitWhile(func() bool { return true })
	return most, longest
}

func TestAStreamIsReadAheadOnlyAsFarAsItsRequestsHaveTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for callTime, want := range map[time.Duration]int{time.Millisecond: 64, time.Second: 15, 40 * time.Second: 1} {
			most, longest := readAhead(callTime)
			if most != want || longest > max(15*time.Second, callTime) {
				t.Errorf("with calls of %v, %d were under way, and one took %v", callTime, most, longest)
			}
		}
	})
}
