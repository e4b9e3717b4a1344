package device

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// Device starts its driver when needed, and decides when not to.
type Device struct {
	Name  string
	Index int
	// Domain has the queues of the device's plugins.
	Domain *sched.Domain

	set     *Set
	logger  hclog.Logger
	current atomic.Pointer[Session]
	// warnedOfOffers is set once the log has said that no provider takes an offered dispatch.
	warnedOfOffers atomic.Bool

	// mu guards the fields below. A warm call does not take it.
	mu sync.Mutex
	// choices has the fallbacks after the first choice, until one has opened.
	choices  []Config
	fellBack error
	// Both accounts are nil until the device has started once. They are the same unless its memory is private.
	account, stagingAccount *memory.Account
	attempt                 *attempt
	starts                  int
	failures                int  // In a row, with no call to blame.
	keptDown                bool // It was lost, and is set never to restart.
	lastError               error
	lastFailed              time.Time
}

// Session returns the running session, and starts one if there is none. It makes at most one attempt.
func (d *Device) Session(ctx context.Context) (*Session, error) {
	if s := d.current.Load(); s != nil {
		if err := s.AwaitCalm(ctx); err != nil {
			return nil, err
		}
		if s.Err() == nil {
			return s, nil
		}
	}
	a, err := d.joinAttempt()
	if err != nil {
		return nil, err
	}
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while waiting for device %s to start", status.FromContext(ctx), d.Name)
	case <-d.set.life.Done():
		return nil, d.set.Scheduler.Err()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.attempt == a {
		d.attempt = nil
	}
	return a.session, a.err
}

// Info describes the device. It waits only if the device has never started.
func (d *Device) Info(ctx context.Context) (*link.Info, error) {
	if s := d.current.Load(); s != nil {
		return s.Info, nil
	}
	s, err := d.Session(ctx)
	if err != nil {
		return nil, err
	}
	return s.Info, nil
}

func (d *Device) openAccountsLocked(config Config, info *link.Info) {
	budget := memory.HostBudget()
	switch {
	case config.MemoryLimit > 0:
		budget = memory.NewBudget(config.MemoryLimit)
	case info.Imports:
		// Its memory is the host's, whatever size it claims.
	case info.Private && info.MemoryBytes > 0:
		budget = memory.NewBudget(info.MemoryBytes)
	case info.Private:
		budget = memory.NewBudget(math.MaxInt64)
	}
	d.account = config.MemoryGroup.Join(budget).NewAccount(d.Domain)
	d.stagingAccount = d.account
	if info.Private {
		d.stagingAccount = memory.HostBudget().NewAccount(d.Domain)
	}
}

func (d *Device) closeAccounts() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.account != nil {
		d.account.Close()
		d.stagingAccount.Close()
	}
}
