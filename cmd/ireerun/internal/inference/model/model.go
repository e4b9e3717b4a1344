// Package model keeps one model in service, whatever its requests do.
//
// A model has instances, each with a runtime and so with plugin processes of its own. An instance runs one request at
// a time. A crash, or a kernel that has to be killed, therefore costs only the request that caused it and the time of a
// restart. Three rules share out that time: the [queue] is fair between clients, a spare instance serves while the
// others are stuck, and the answer to a request that crashed is held back when crashes take too much of it.
package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Crashes may take one part in crashShare of a model's time, after a first allowance, before answers are held back.
	crashShare     = 10
	crashAllowance = time.Second
)

// Config says what a model is and where it runs.
type Config struct {
	Name, Path string
	// Function may be empty for "main", or for a module's only function.
	Function   string
	Parameters []config.Parameters
	Interface  core.Interface
	Runtime    core.Config
	// Compile is used if Path is a model file. Optional is set if the server may go without the model.
	Compile  compile.Options
	Optional bool
	// Instances is how many requests run side by side. Zero means one.
	Instances int
	// Spare allows one more instance for as long as the others are stuck.
	Spare bool
}

// compiled compiles the model file for its first device. The caller closes the result.
func (c Config) compiled(ctx context.Context) (*compile.Compiled, error) {
	c.Runtime.Lazy = true
	runtime, err := core.Open(ctx, c.Runtime)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	c.Compile.Device = runtime.Devices()[0]
	return compile.Open(ctx, c.Path, c.Compile)
}

// Limits are what every model of a server has in common.
type Limits struct {
	QueueDepth int
	// Timeout is the longest that a request may take.
	Timeout time.Duration
}

// Model is safe for many goroutines.
type Model struct {
	config Config
	limits Limits
	logger hclog.Logger

	// ctx ends when the model closes.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// signature is set last by Load, and publishes stateful and files.
	signature atomic.Pointer[protocol.Signature]
	stateful  bool
	files     []os.FileInfo
	retries   atomic.Int64
	// compiled keeps a model file's module in the cache, for the instances that start later.
	compiled *compile.Compiled

	// mu guards the fields below, apart from spare.retired, and the last three fields of each instance.
	mu        sync.Mutex
	queue     queue
	instances []*instance
	spare     spare
	// slowest is the time of the slowest recent call that succeeded.
	slowest time.Duration
	// crashesPaidAt is when the crashes so far will have taken no more than their share.
	crashesPaidAt time.Time
	// stateID changes whenever a stateful model starts afresh, and stateLoss is why it last did.
	stateID   int64
	stateLoss string
}

// New returns a model that is not ready until Load has succeeded. It must be closed.
func New(c Config, limits Limits, logger hclog.Logger) *Model {
	m := &Model{config: c, limits: limits, logger: logger.With("model", c.Name)}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Name returns the name under which the model is served.
func (m *Model) Name() string { return m.config.Name }

// Load starts the model's instances. The context governs only that.
func (m *Model) Load(ctx context.Context) error {
	if err := m.load(ctx); err != nil {
		return fmt.Errorf("%w\n  while loading the model %s", err, m.config.Name)
	}
	return nil
}

func (m *Model) load(ctx context.Context) error {
	if compile.IsModel(m.config.Path) {
		var err error
		m.compiled, err = m.config.compiled(ctx)
		if err != nil {
			return err
		}
		m.config.Path = m.compiled.Path()
	}
	m.files = m.statFiles()
	var signature *protocol.Signature
	for range max(m.config.Instances, 1) {
		inst, err := m.open(ctx, m.config.Runtime)
		if err != nil {
			return err
		}
		m.mu.Lock()
		m.instances = append(m.instances, inst)
		m.mu.Unlock()
		signature, err = protocol.SignatureOf(inst.function)
		if err != nil {
			return err
		}
		m.stateful = inst.module.Stateful()
		if m.stateful && m.config.Instances > 1 {
			return status.Errorf(status.InvalidArgument,
				"the module keeps state between calls, so it cannot have %d instances; set instances to 1", m.config.Instances)
		}
	}
	if m.stateful {
		m.stateID = time.Now().UnixMicro() // No other run of the server has it, and JavaScript holds it exactly.
	}
	for _, inst := range m.instances {
		m.workers.Go(func() { m.work(inst) })
	}
	m.signature.Store(signature)
	return nil
}

// Close ends the model's processes. No call of Load or Infer may be under way. It may be called again.
func (m *Model) Close() {
	m.mu.Lock()
	m.cancel() // Under the lock, so that no spare starts after it.
	m.mu.Unlock()
	m.workers.Wait()
	for _, inst := range m.instances {
		inst.runtime.Close()
	}
	if m.compiled != nil {
		m.compiled.Close()
	}
}

// Signature fails while the model is loading.
func (m *Model) Signature() (*protocol.Signature, error) {
	if signature := m.signature.Load(); signature != nil {
		return signature, nil
	}
	return nil, outcome.Unavailable.Errorf("the model %s is still loading", m.config.Name)
}

// Loaded reports whether Load has succeeded.
func (m *Model) Loaded() bool { return m.signature.Load() != nil }

// Ready reports whether the model has an instance that needs no restart.
func (m *Model) Ready() bool {
	if !m.Loaded() {
		return false
	}
	m.mu.Lock()
	down := m.outageLocked() != nil
	m.mu.Unlock()
	return !down && slices.ContainsFunc(m.running(), func(inst *instance) bool { return inst.module.Ready() })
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

// Infer runs a request for a client, which is any name that tells it from others. The outputs are charged to lease.
// The context must have a deadline.
func (m *Model) Infer(ctx context.Context, client string, request *protocol.Request, lease *budget.Lease) (*protocol.Response, error) {
	signature, err := m.Signature()
	if err != nil {
		return nil, err
	}
	j := &job{ctx: ctx, lease: lease, stateID: request.StateID, done: make(chan struct{})}
	j.args, err = signature.Arguments(request)
	if err != nil {
		return nil, err
	}
	j.wanted, err = signature.Select(request)
	if err != nil {
		return nil, err
	}
	if err := m.submit(client, j); err != nil {
		return nil, err
	}
	if err := m.await(j); err != nil {
		return nil, err
	}
	return &protocol.Response{Model: m.config.Name, ID: request.ID, StateID: j.stateID, Outputs: j.outputs}, nil
}

func (m *Model) submit(client string, j *job) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.outageLocked(); err != nil {
		return err
	}
	if j.stateID == 0 || !m.stateful {
		j.stateID = m.stateID
	}
	if m.queue.length >= m.limits.QueueDepth {
		err := outcome.Overloaded.Errorf("the model %s is overloaded: its queue_depth of %d is reached; try again later",
			m.config.Name, m.limits.QueueDepth)
		evicted := m.queue.evictFor(client)
		if evicted == nil {
			return err
		}
		evicted.finish(err)
	}
	m.queue.push(client, j)
	m.dispatchLocked()
	return nil
}

// outageLocked returns an error if no instance could be restarted.
func (m *Model) outageLocked() error {
	if slices.ContainsFunc(m.instances, func(inst *instance) bool { return inst.down == nil }) {
		return nil
	}
	cause := m.instances[0].down
	if errors.Is(cause, core.ErrDataLoss) {
		return outcome.Unavailable.Errorf("the model %s is down until the server is restarted: %w", m.config.Name, cause)
	}
	return outcome.Unavailable.Errorf("the model %s is down until a restart succeeds: %w", m.config.Name, cause)
}

func (m *Model) await(j *job) error {
	select {
	case <-j.done:
	case <-j.ctx.Done():
		m.mu.Lock()
		waiting := m.queue.remove(j)
		m.mu.Unlock()
		if waiting {
			err := fmt.Errorf("%w while the request waited in the queue of the model %s", status.FromContext(j.ctx), m.config.Name)
			return withCause(j.ctx, err)
		}
		if m.stateful {
			return withCause(j.ctx,
				fmt.Errorf("%w; the call runs on, so that the model's state stays whole", status.FromContext(j.ctx)))
		}
		<-j.done // The call ends at once, and says where it was.
	}
	if j.hold > 0 {
		deadline, _ := j.ctx.Deadline()
		select {
		case <-time.After(min(j.hold, time.Until(deadline)/2)):
		case <-j.ctx.Done():
		}
	}
	return withCause(j.ctx, j.err)
}

// withCause replaces a cancellation with the context's cause, so that one from a shutdown has the shutdown's outcome.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && outcome.Of(err) == outcome.Cancelled {
		return cause
	}
	return err
}

// dispatchLocked hands waiting jobs to idle instances.
func (m *Model) dispatchLocked() {
	for _, inst := range m.instances {
		if inst.idle() {
			m.assignLocked(inst)
		}
	}
	if m.queue.length > 0 && m.config.Spare && !m.stateful {
		m.useSpareLocked()
	}
}

func (m *Model) assignLocked(inst *instance) {
	if j := m.queue.pop(inst.isSpare); j != nil {
		inst.busySince = time.Now()
		inst.slow = j.slow
		inst.jobs <- j
	}
}

// pickFunction returns the export of that name, or else the obvious one.
func pickFunction(module *core.Module, name string) (*core.Function, error) {
	if name != "" {
		return module.Function(name)
	}
	var names []string
	for _, f := range module.Functions() {
		if f.Name() == "main" {
			return f, nil
		}
		if !strings.HasPrefix(f.Name(), "__") && !strings.Contains(f.Name(), "$") {
			names = append(names, f.Name())
		}
	}
	if len(names) != 1 {
		return nil, status.Errorf(status.InvalidArgument, "the module has no function main; set the model's function to one of %v",
			names)
	}
	return module.Function(names[0])
}

// Stats is a snapshot of a model, for metrics.
type Stats struct {
	Queued, Instances int
	Retries           int64
	Devices           []DeviceStats
}

// DeviceStats adds up one device over a model's instances.
type DeviceStats struct {
	Name        string
	MemoryInUse int64
	Restarts    int
}

// Stats returns a snapshot.
func (m *Model) Stats() Stats {
	m.spare.retiredMu.Lock()
	defer m.spare.retiredMu.Unlock()
	instances := m.running()
	m.mu.Lock()
	stats := Stats{Queued: m.queue.length, Instances: len(instances), Retries: m.retries.Load()}
	m.mu.Unlock()
	stats.Devices = slices.Clone(m.spare.retired)
	for _, inst := range instances {
		stats.Devices = inst.addStats(stats.Devices)
	}
	return stats
}
