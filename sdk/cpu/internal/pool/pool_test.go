//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package pool

import (
	"slices"
	"sync"
	"testing"
	"time"
)

// The counts are plain variables, so the race detector checks that each job happens after the one before.
func TestEachPieceRunsOnce(t *testing.T) {
	const workers, most = 6, 40
	for _, spin := range []time.Duration{0, 20 * time.Microsecond} {
		var counts [workers][most]int
		pool := New(workers, 2, spin)
		p := pool.NewCrew(0, func(_, share int, first, end uint32) time.Duration {
			for piece := first; piece < end; piece++ {
				counts[share][piece]++
			}
			return 100 * time.Microsecond
		})
		for job := range 5000 {
			shares, pieces := 1+job%workers, 1+job*7%most
			p.Run(Job{Shares: shares, Pieces: uint32(pieces), Time: time.Duration(job%3) * time.Second, Wake: job%5 != 0})
			for share := range counts {
				for piece, count := range counts[share] {
					if wanted := share < shares && piece < pieces; wanted != (count == 1) || count > 1 {
						t.Fatalf("job %d: piece %d of share %d ran %d times", job, piece, share, count)
					}
				}
			}
			clear(counts[:])
			if job%11 == 0 {
				p.Rest()
			}
		}
		pool.Close()
	}
}

func TestAbsentHelpersDelayNothing(t *testing.T) {
	var workers []int
	pool := New(3, 3, 0)
	p := pool.NewCrew(0, func(worker, _ int, _, _ uint32) time.Duration {
		workers = append(workers, worker)
		return 0
	})
	defer pool.Close()
	p.Run(Job{Shares: 3, Pieces: 1})
	if !slices.Equal(workers, []int{0, 0, 0}) {
		t.Fatalf("the pieces ran on %v", workers)
	}
}

// Each piece waits for all the others, so a job ends only if every sleeper is woken.
func TestSleepersAreWoken(t *testing.T) {
	const workers = 34
	var arrived sync.WaitGroup
	pool := New(workers, 2, 0)
	var shareOf [workers]int
	p := pool.NewCrew(0, func(worker, share int, _, _ uint32) time.Duration {
		shareOf[worker] = share
		arrived.Done()
		arrived.Wait()
		return 0
	})
	defer pool.Close()
	run := func() {
		arrived.Add(workers)
		p.Run(Job{Shares: workers, Pieces: 1, Wake: true})
	}
	run()
	// Only the first job promises this. A helper that is still looking through one job may take any share of the next.
	for worker, share := range shareOf {
		if worker != share {
			t.Errorf("worker %d started on share %d", worker, share)
		}
	}
	run()
	run()
}

func TestCrewsRunBesideOneThatNeverEnds(t *testing.T) {
	const workers, crews, pieces = 3, 5, 7
	pool := New(workers, 2, 20*time.Microsecond)
	defer pool.Close()
	release := make(chan struct{})
	var stuck, others sync.WaitGroup
	stuck.Go(func() {
		pool.NewCrew(MaxCrews-1, func(int, int, uint32, uint32) time.Duration {
			<-release
			return 0
		}).Run(Job{Shares: 2, Pieces: 1, Wake: true})
	})
	for index := range crews {
		others.Go(func() {
			var done [workers][pieces]int
			crew := pool.NewCrew(index, func(_, share int, first, end uint32) time.Duration {
				for piece := first; piece < end; piece++ {
					done[share][piece]++
				}
				return 0
			})
			for job := 1; job <= 1000; job++ {
				crew.Run(Job{Shares: workers, Pieces: pieces, Wake: true})
				for _, share := range done {
					if slices.Min(share[:]) != job || slices.Max(share[:]) != job {
						t.Errorf("crew %d after %d jobs: %v", index, job, done)
						return
					}
				}
			}
			crew.Rest()
		})
	}
	others.Wait()
	close(release)
	stuck.Wait()
}
