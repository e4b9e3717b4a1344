// Package model keeps one version of a model in service, whatever its requests do.
//
// A version has instances, each with a runtime and so with plugin processes of its own. An instance runs one request,
// or one batch, at a time. A crash, or a kernel that has to be killed, therefore costs only the request that caused it
// and the time of a restart. Three rules share out that time: the [queue] is fair between clients, a spare instance
// serves while the others are stuck, and the answer to a request that crashed is held back when crashes take too much of it.
package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/batch"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
)

// Model is a loaded version. It is safe for many goroutines.
type Model struct {
	config Config
	shared Shared
	family *Family
	logger hclog.Logger

	// ctx ends when the model closes.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// These never change after Load.
	signature *protocol.Signature
	stateful  bool
	instances []*instance
	// layout is nil unless requests are batched.
	layout *batch.Layout
	files  Files
	// refusedSample is set while the family's sample does not fit this version, which is then to replace it.
	refusedSample atomic.Bool
	// compiled keeps a model file's module in the cache, for the instances that start later.
	compiled *compile.Compiled

	// mu guards the fields below, the sequences, and the fields of instances and jobs that say so.
	mu    sync.Mutex
	queue queue
	spare spare
	// alarm dispatches again when a batch has waited long enough, or when the busy instances will count as stuck.
	alarm *time.Timer
	// unanswered counts the requests between Submit and the end of Wait.
	unanswered int
	// emptied is signalled when that, or the number of sequences, falls to zero.
	emptied sync.Cond
	stats   Stats
	// slowest is the time of the slowest recent call that succeeded.
	slowest time.Duration
	// crashesPaidAt is when the crashes so far will have taken no more than their share.
	crashesPaidAt time.Time
	batching
	// stateID names the state that requests outside any sequence share. stateLoss is why that last started afresh.
	stateID   int64
	stateLoss string
	// sequences are those that are open, by id.
	sequences map[string]*sequence
}

// LoadOptions are what [Load] needs besides the version's own settings.
type LoadOptions struct {
	Shared
	Family *Family
	Logger hclog.Logger
	// WarmUp gives each instance a first call, unless the version's settings forbid that.
	WarmUp bool
}

// Load starts a version's instances. The context governs only that. The result must be closed.
func Load(ctx context.Context, c Config, options LoadOptions) (*Model, error) {
	m := &Model{
		config:    c.withDefaults(),
		shared:    options.Shared,
		family:    options.Family,
		logger:    options.Logger.With("model", c.Name, "version", c.Version),
		stats:     Stats{Calls: map[int]Phases{}},
		sequences: map[string]*sequence{},
	}
	m.config.Runtime.Devices = m.shared.Memory.share(c.Runtime.Devices)
	m.emptied.L = &m.mu
	m.ctx, m.cancel = context.WithCancel(context.Background())
	err := m.load(ctx)
	if err == nil && options.WarmUp && !c.SkipWarmUp {
		err = m.warmUp(ctx)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	for _, inst := range m.instances {
		m.workers.Go(func() { m.work(inst) })
	}
	return m, nil
}

func (m *Model) load(ctx context.Context) (err error) {
	if compile.IsModel(m.config.Path) {
		m.compiled, err = m.config.compiled(ctx)
		if err != nil {
			return err
		}
		m.config.Path = m.compiled.Path()
	}
	m.files = m.config.Files()
	for range m.config.Instances {
		inst, err := m.open(ctx, m.config.Runtime)
		if err != nil {
			return err
		}
		m.instances = append(m.instances, inst)
	}
	m.signature, err = protocol.SignatureOf(m.instances[0].function)
	if err != nil {
		return err
	}
	m.stateful = m.instances[0].module.Stateful()
	if m.stateful {
		m.stateID = m.family.newStateID()
	}
	return m.planBatches(ctx)
}

// Drain returns once no request is unanswered and no sequence is open, or the model is closed.
func (m *Model) Drain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.unanswered+len(m.sequences) > 0 && m.ctx.Err() == nil {
		m.emptied.Wait()
	}
}

// Close ends the model's processes. No request may be unanswered. It may be called again.
func (m *Model) Close() {
	m.EndSequences("the model was closed")
	m.mu.Lock()
	closed := m.ctx.Err() != nil
	m.cancel() // Under the lock, so that no worker starts after it.
	m.emptied.Broadcast()
	m.mu.Unlock()
	if closed {
		return
	}
	m.workers.Wait()
	for _, inst := range m.instances {
		m.family.close(inst)
	}
	if m.compiled != nil {
		m.compiled.Close()
	}
}

// Name returns the name under which the model is served.
func (m *Model) Name() string { return m.config.Name }

// Version returns the version's number, as the protocol spells it.
func (m *Model) Version() string { return fmt.Sprint(m.config.Version) }

// Signature returns what the model takes and returns.
func (m *Model) Signature() *protocol.Signature { return m.signature }

// Scheduling says how a version runs its requests.
type Scheduling struct {
	Instances int
	OnGPU     bool
	// MaxBatchSize is zero without batching. Padded says of each input whether its length may differ within a batch.
	MaxBatchSize  int
	MaxBatchDelay time.Duration
	Padded        []bool
	// MaxSequences is zero for a model without state.
	MaxSequences    int
	SequenceTimeout time.Duration
}

// Scheduling returns the settings that are in force.
func (m *Model) Scheduling() Scheduling {
	s := Scheduling{Instances: len(m.instances), OnGPU: m.instances[0].onGPU, Padded: make([]bool, len(m.signature.Inputs))}
	if m.layout != nil {
		s.MaxBatchSize = m.config.MaxBatchSize
		s.MaxBatchDelay = m.config.MaxBatchDelay
		for i := range s.Padded {
			s.Padded[i] = m.layout.Pads(i)
		}
	}
	if m.stateful {
		s.MaxSequences = m.config.MaxSequences
		s.SequenceTimeout = m.config.SequenceTimeout
	}
	return s
}

// Ready reports whether the model has an instance that needs no restart.
func (m *Model) Ready() bool {
	return m.Outage() == nil && slices.ContainsFunc(m.running(), func(inst *instance) bool { return inst.module.Ready() })
}

// running returns the instances, with the spare if there is one.
func (m *Model) running() []*instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spare.instance != nil {
		return append(slices.Clone(m.instances), m.spare.instance)
	}
	return m.instances
}

// Outage returns an error if no instance could be restarted.
func (m *Model) Outage() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.outageLocked(nil)
}

// outageLocked is Outage for one instance, or for all if home is nil.
func (m *Model) outageLocked(home *instance) error {
	if home == nil {
		home = m.instances[max(slices.IndexFunc(m.instances, (*instance).isUp), 0)]
	}
	switch {
	case home.isUp():
		return nil
	case errors.Is(home.down, core.ErrDataLoss):
		return outcome.Unavailable.Errorf("the model %s is down until the server is restarted, or rescans its models: %w",
			m.config.Name, home.down)
	}
	return outcome.Unavailable.Errorf("the model %s is down until a restart succeeds: %w", m.config.Name, home.down)
}
