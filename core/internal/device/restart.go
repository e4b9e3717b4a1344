package device

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/status"
)

const longestBackoff = 5 * time.Second

// attempt is one start. It stays on the device until a caller has seen how it went.
type attempt struct {
	done    chan struct{}
	session *Session
	err     error
}

func (a *attempt) ended() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// joinAttempt returns the start that is under way, or begins one.
func (d *Device) joinAttempt() (*attempt, error) {
	seen := d.current.Load()
	if seen != nil && seen.Err() != nil {
		<-seen.accounted
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.set.Scheduler.Err(); err != nil {
		return nil, err
	}
	if d.attempt != nil {
		return d.attempt, nil
	}
	now := d.current.Load()
	if startedMeanwhile := now != seen || now != nil && now.Err() == nil; startedMeanwhile {
		a := &attempt{done: make(chan struct{}), session: now}
		close(a.done)
		return a, nil
	}
	if err := d.refusalLocked(); err != nil {
		return nil, err
	}
	d.beginLocked()
	return d.attempt, nil
}

// refusalLocked says why the restart policy allows no start now.
func (d *Device) refusalLocked() error {
	if d.keptDown {
		return status.Errorf(status.Unavailable, "device %s is down, and is set never to restart; reset it to try again: %w",
			d.Name, d.lastError)
	}
	policy := d.choices[0].Restart
	left := policy.Cooldown - time.Since(d.lastFailed)
	if d.failures >= policy.Attempts && left > 0 {
		return status.Errorf(status.Unavailable,
			"device %s is down after %d failures in a row, and will be tried again in %v; the last was: %w",
			d.Name, d.failures, left.Round(time.Millisecond), d.lastError)
	}
	return nil
}

// beginLocked starts an attempt in the background, where no one caller's context can end it.
func (d *Device) beginLocked() {
	a := &attempt{done: make(chan struct{})}
	d.attempt = a
	delay := d.backoffLocked()
	choices := d.choices
	generation := uint16(d.starts)
	d.set.workers.Go(func() {
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-d.set.life.Done():
			}
		}
		a.session, a.err = d.openFirst(choices, generation)
		restarted := d.noteAttempt(a)
		close(a.done)
		if restarted { // The application's logger may block, so nothing waits for it.
			d.logger.Info("driver restarted", "pid", a.session.driver.Process.PID)
		}
	})
}

// backoffLocked returns how much longer the next start must wait.
func (d *Device) backoffLocked() time.Duration {
	if d.failures < 2 {
		return 0
	}
	backoff := float64(d.choices[0].Restart.Backoff) * math.Exp2(float64(d.failures-2))
	return time.Duration(min(backoff, float64(longestBackoff))) - time.Since(d.lastFailed)
}

// openFirst returns a session of the first choice that opens.
func (d *Device) openFirst(choices []Config, generation uint16) (*Session, error) {
	var failures []error
	for _, config := range choices {
		s, err := openSession(d, config, generation)
		if err == nil {
			s.fellBack = errors.Join(failures...)
			if s.fellBack != nil {
				d.logger.Warn("falling back", "to", config.Driver, "because", s.fellBack)
			}
			return s, nil
		}
		if closed := d.set.Scheduler.Err(); closed != nil {
			return nil, closed
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// noteAttempt counts a failed start, or makes a new session the current one.
func (d *Device) noteAttempt(a *attempt) (restarted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.err != nil {
		d.failures++
		d.lastError = a.err
		d.lastFailed = time.Now()
		return false
	}
	s := a.session
	d.starts++
	if d.starts == 1 {
		d.choices = []Config{s.config}
		d.fellBack = s.fellBack
		d.openAccountsLocked(s.config, &s.driver.Info)
	}
	s.Engine = command.NewEngine(s.driver, memory.Settings{
		Account:        d.account,
		StagingAccount: d.stagingAccount,
		Zeroed:         s.config.ZeroMemory,
	}, &d.set.Profile)
	d.attempt = nil
	d.current.Store(s)
	s.watch(s.driver)
	return d.starts > 1
}

// noteLoss counts a session's end toward back-off, unless a call or the application caused it.
func (d *Device) noteLoss(loss error, blamed, worked bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if worked {
		d.failures = 0
	}
	if !blamed {
		d.failures++
	}
	d.lastError = loss
	d.lastFailed = time.Now()
	d.keptDown = d.choices[0].Restart.Never
}

// Reset ends the session and forgets all failures.
func (d *Device) Reset(ctx context.Context) error {
	if s := d.current.Load(); s != nil {
		s.driver.KillOnPurpose("the application reset the device")
		select {
		case <-s.accounted:
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting for the process of device %s to end", status.FromContext(ctx), d.Name)
		case <-d.set.life.Done():
			return d.set.Scheduler.Err()
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failures = 0
	d.keptDown = false
	if d.attempt != nil && d.attempt.ended() {
		d.attempt = nil // Its failure is one of those forgotten.
	}
	return nil
}
