package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/core"
)

// sequence is a conversation with a state of its own: a clone of its instance's module. Model.mu guards it.
//
// It is open, and so in Model.sequences, from when its first request is queued until its last one is, or it is lost.
// Its state stays until the requests that it has by then are finished.
type sequence struct {
	id      string
	home    *instance
	stateID int64
	// module is nil until the first request runs. Only the home's worker sets it.
	module *core.Module
	// unfinished are its jobs in the order of their arrival. Only the first may run.
	unfinished []*job
	// idle ends the sequence. It is nil while that has jobs.
	idle *time.Timer
	// lost keeps a later cause from replacing the first.
	lost bool
}

// HasSequence reports whether a sequence is open.
func (m *Model) HasSequence(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sequences[id] != nil
}

// EndSequence closes a sequence, if it is open, as its last request would.
func (m *Model) EndSequence(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sequences[id]; s != nil {
		m.closeSequenceLocked(s)
	}
}

// LoseSequence closes a sequence, since a request of it was refused. Those that it has still run, and later ones are told why.
func (m *Model) LoseSequence(place protocol.Sequence, refusal error) {
	if outcome.Of(refusal) == outcome.StateLost {
		return // The request was meant for another state.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch s := m.sequences[place.ID]; {
	case s != nil:
		m.loseSequenceLocked(s, len(s.unfinished), earlierFailure(refusal))
	case m.stateful && place.Start && place.ID != "":
		m.family.losses.add(place.ID, earlierFailure(refusal))
	}
}

func earlierFailure(err error) string { return "an earlier request of it failed: " + firstLine(err) }

// EndSequences closes every sequence. Their later requests are told the cause.
func (m *Model) EndSequences(cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sequences {
		m.loseSequenceLocked(s, len(s.unfinished), cause)
	}
}

// findSequenceLocked gives a job its sequence, which is new if the job starts it.
func (m *Model) findSequenceLocked(j *job) error {
	id := j.place.ID
	s := m.sequences[id]
	switch {
	case j.place.Start && s == nil && len(m.sequences) >= m.config.MaxSequences:
		return outcome.Overloaded.Errorf("the model %s has its max_sequences of %d open; end one with sequence_end, or try again later",
			m.config.Name, m.config.MaxSequences)
	case j.place.Start:
		s = &sequence{id: id, home: m.leastUsedLocked(), stateID: m.family.newStateID()}
	case s == nil:
		if cause, lost := m.family.losses.find(id); lost {
			return m.sequenceLost(id, cause)
		}
		return outcome.Invalid.Errorf("the model %s has no open sequence %s; a sequence's first request needs the parameter sequence_start",
			m.config.Name, id)
	}
	if j.stateID != 0 && j.stateID != s.stateID {
		return outcome.StateLost.Errorf("the sequence %s of the model %s does not have the state %d; "+
			"each start gives it a new state_id", id, m.config.Name, j.stateID)
	}
	j.sequence = s
	j.home = s.home
	j.stateID = s.stateID
	return nil
}

func (m *Model) sequenceLost(id, cause string) error {
	return outcome.StateLost.Errorf("the sequence %s of the model %s is lost, so this request did not run; "+
		"begin again with sequence_start; the cause was: %s", id, m.config.Name, cause)
}

// leastUsedLocked returns the instance with the fewest sequences among those that are up, if any is.
func (m *Model) leastUsedLocked() *instance {
	counts := map[*instance]int{}
	for _, s := range m.sequences {
		counts[s.home]++
	}
	best := m.instances[0]
	for _, inst := range m.instances {
		if inst.isUp() && (!best.isUp() || counts[inst] < counts[best]) {
			best = inst
		}
	}
	return best
}

// joinSequenceLocked follows the queueing of a job.
func (m *Model) joinSequenceLocked(j *job) {
	s := j.sequence
	s.stopIdling()
	s.unfinished = append(s.unfinished, j)
	if j.place.Start {
		if earlier := m.sequences[s.id]; earlier != nil {
			m.closeSequenceLocked(earlier)
		}
		m.sequences[s.id] = s
		m.family.losses.forget(s.id)
	}
	if j.place.End {
		m.closeSequenceLocked(s)
	}
}

// leaveSequenceLocked follows the answering of a job, and may be called again.
// The jobs behind one that failed were sent in the belief that it would run, so they do not.
func (m *Model) leaveSequenceLocked(j *job) {
	s := j.sequence
	if s == nil {
		return
	}
	i := slices.Index(s.unfinished, j)
	if i < 0 {
		return
	}
	s.unfinished = slices.Delete(s.unfinished, i, i+1)
	mayBeFollowed := j.pipelined || i < len(s.unfinished)
	switch {
	case !j.ran && (j.place.Start || j.place.End || mayBeFollowed):
		m.loseSequenceLocked(s, i, earlierFailure(j.err))
	case m.sequences[s.id] != s:
		m.closeSequenceLocked(s)
	case len(s.unfinished) == 0:
		m.startIdlingLocked(s)
	}
}

func (m *Model) startIdlingLocked(s *sequence) {
	var timer *time.Timer
	timer = time.AfterFunc(m.config.SequenceTimeout, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if s.idle == timer {
			m.loseSequenceLocked(s, 0, fmt.Sprintf("it was idle for the model's sequence_timeout of %v", m.config.SequenceTimeout))
		}
	})
	s.idle = timer
}

func (s *sequence) stopIdling() {
	if s.idle != nil {
		s.idle.Stop()
		s.idle = nil
	}
}

// loseSequenceLocked closes a sequence, and refuses its waiting jobs from the position first on.
func (m *Model) loseSequenceLocked(s *sequence, first int, cause string) {
	restarted := m.sequences[s.id] != nil && m.sequences[s.id] != s
	if !restarted && !s.lost {
		m.family.losses.add(s.id, cause)
	}
	s.lost = true
	kept := s.unfinished[:first]
	for _, j := range s.unfinished[first:] {
		if m.queue.remove(j) {
			j.finish(m.sequenceLost(s.id, cause))
		} else {
			kept = append(kept, j)
		}
	}
	s.unfinished = kept
	m.closeSequenceLocked(s)
}

// closeSequenceLocked admits no further request to a sequence, and frees its state if it has no job. It may be called again.
func (m *Model) closeSequenceLocked(s *sequence) {
	s.stopIdling()
	if m.sequences[s.id] == s {
		delete(m.sequences, s.id)
	}
	if len(m.sequences) == 0 {
		m.emptied.Broadcast()
	}
	if module := s.module; module != nil && len(s.unfinished) == 0 && m.ctx.Err() == nil {
		m.workers.Go(func() { module.Close() }) // That may run the module's code.
	}
}

// functionOf returns the function on a sequence's state, which it makes for the first request.
func (m *Model) functionOf(ctx context.Context, s *sequence) (*core.Function, error) {
	if s.module == nil {
		module, err := s.home.module.Clone(ctx)
		if errors.Is(err, core.ErrOutOfMemory) {
			return nil, fmt.Errorf("%w\n  while making the state of the sequence %s; each open sequence holds one, "+
				"so end some, or lower the model's max_sequences", err, s.id)
		}
		if err != nil {
			return nil, fmt.Errorf("%w\n  while making the state of the sequence %s", err, s.id)
		}
		m.mu.Lock()
		s.module = module
		m.mu.Unlock()
	}
	if err := s.module.Prepare(ctx); errors.Is(err, core.ErrStateLost) {
		cause := causeOfLoss(nil, err)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.loseSequenceLocked(s, 0, cause)
		return nil, m.sequenceLost(s.id, cause)
	}
	return s.module.Function(s.home.function.Name())
}

// checkSequences closes those on an instance whose state a failure has taken. The cause is the last job's error, if any.
func (m *Model) checkSequences(inst *instance, last *job, cause error) {
	var all []*sequence
	m.mu.Lock()
	for _, s := range m.sequences {
		if s.home == inst && s.module != nil {
			all = append(all, s)
		}
	}
	m.mu.Unlock()
	lost := 0
	for _, s := range all {
		if s.module.Ready() {
			continue
		}
		err := s.module.Prepare(m.ctx)
		if !errors.Is(err, core.ErrStateLost) {
			continue
		}
		var ofJob error
		if last != nil && last.sequence == s {
			ofJob = cause
		}
		m.mu.Lock()
		m.loseSequenceLocked(s, 0, causeOfLoss(ofJob, err))
		m.mu.Unlock()
		lost++
	}
	if lost > 0 {
		m.logger.Warn("sequences have lost their state", "count", lost)
	}
}
