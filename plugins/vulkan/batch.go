package vulkan

import (
	"slices"
	"sync"

	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const (
	// spareBatches is how many unused batches a device keeps.
	spareBatches = 32
	// keptPerRun is for how many sets of ranges a run of commands stays recorded. Calls mostly alternate among a few.
	keptPerRun = 4
)

// batch is a command buffer for a run of commands, with all that it needs to be submitted again. It has pools of its
// own, so that any thread can record it without a lock.
type batch struct {
	device      *device
	commandPool vk.Handle
	commands    vk.Handle
	fence       vk.Handle
	submit      vk.SubmitInfo

	descriptorPool vk.Handle
	capacity       descriptorCounts
	scratch        scratch

	// key is all that may differ between two submissions of the run. It is empty unless the batch is recorded.
	key []uint64
	// uploads are filled anew before each submission.
	uploads []upload
	// dispatches is how many the run has, and lastDispatch the index of the last.
	dispatches, lastDispatch int
}

// upload is where a copy takes the bytes of host memory from.
type upload struct {
	command int
	place   span
}

type descriptorCounts struct{ sets, storage, uniform uint32 }

func (b *batch) create() (err error) {
	d := b.device
	b.commandPool, err = d.vk.CreateCommandPool.Create(d.handle, &vk.CommandPoolCreateInfo{
		Header:           vk.Of(vk.TypeCommandPoolCreateInfo),
		QueueFamilyIndex: uint32(d.physical.family),
	})
	if err != nil {
		return err
	}
	info := vk.CommandBufferAllocateInfo{Header: vk.Of(vk.TypeCommandBufferAllocateInfo), CommandPool: b.commandPool, CommandBufferCount: 1}
	if err := d.vk.AllocateCommandBuffers.Do(d.handle, &info, &b.commands); err != nil {
		return err
	}
	b.submit = vk.SubmitInfo{Header: vk.Of(vk.TypeSubmitInfo), CommandBufferCount: 1, PCommandBuffers: &b.commands}
	b.fence, err = d.vk.CreateFence.Create(d.handle, &vk.FenceCreateInfo{Header: vk.Of(vk.TypeFenceCreateInfo)})
	return err
}

// forget gives back the scratch pages of a batch that will not be submitted again as it is.
func (b *batch) forget() {
	b.key = b.key[:0]
	b.uploads = b.uploads[:0]
	b.dispatches = 0
	b.scratch.release()
}

// reset makes the batch ready to be recorded, with room for so many descriptors.
func (b *batch) reset(needed descriptorCounts) (err error) {
	d := b.device
	b.forget()
	if err := d.vk.ResetCommandPool.Do(d.handle, b.commandPool, 0); err != nil || needed.sets == 0 {
		return err
	}
	has := b.capacity
	if needed.sets <= has.sets && needed.storage <= has.storage && needed.uniform <= has.uniform {
		return d.vk.ResetDescriptorPool.Do(d.handle, b.descriptorPool, 0)
	}
	d.vk.DestroyDescriptorPool.Call(d.handle, b.descriptorPool, nil)
	b.capacity = descriptorCounts{}
	grown := descriptorCounts{max(has.sets, needed.sets), max(has.storage, needed.storage, 1), max(has.uniform, needed.uniform, 1)}
	sizes := []vk.DescriptorPoolSize{
		{Type: vk.StorageBuffer, DescriptorCount: grown.storage},
		{Type: vk.UniformBuffer, DescriptorCount: grown.uniform},
	}
	b.descriptorPool, err = d.vk.CreateDescriptorPool.Create(d.handle, &vk.DescriptorPoolCreateInfo{
		Header:        vk.Of(vk.TypeDescriptorPoolCreateInfo),
		MaxSets:       grown.sets,
		PoolSizeCount: uint32(len(sizes)),
		PPoolSizes:    &sizes[0],
	})
	if err == nil {
		b.capacity = grown
	}
	return err
}

func (b *batch) destroy() {
	d := b.device
	d.vk.DestroyCommandPool.Call(d.handle, b.commandPool, nil)
	d.vk.DestroyDescriptorPool.Call(d.handle, b.descriptorPool, nil)
	d.vk.DestroyFence.Call(d.handle, b.fence, nil)
}

// batchPool is the batches that nothing is using.
type batchPool struct {
	device *device
	mu     sync.Mutex // Guards spare.
	spare  []*batch
}

func (p *batchPool) take() (*batch, error) {
	p.mu.Lock()
	if last := len(p.spare) - 1; last >= 0 {
		defer p.mu.Unlock()
		b := p.spare[last]
		p.spare = p.spare[:last]
		return b, nil
	}
	p.mu.Unlock()
	b := &batch{device: p.device, scratch: scratch{pool: &p.device.pages}}
	if err := b.create(); err != nil {
		b.destroy()
		return nil, err
	}
	return b, nil
}

func (p *batchPool) giveBack(b *batch) {
	b.forget()
	p.mu.Lock()
	full := len(p.spare) == spareBatches
	if !full {
		p.spare = append(p.spare, b)
	}
	p.mu.Unlock()
	if full {
		b.destroy()
	}
}

func (p *batchPool) destroy() {
	for _, b := range p.spare {
		b.destroy()
	}
}

// keptBatches is what the device keeps of a [hal.Recording].
type keptBatches struct {
	pool *batchPool
	// byStart has the batches of the run that starts at each command, the one used last first.
	byStart map[int][]*batch
}

// take returns the batch that has a key. If there is none, it returns one to be recorded.
func (k *keptBatches) take(start int, key []uint64) (*batch, error) {
	batches := k.byStart[start]
	index := slices.IndexFunc(batches, func(b *batch) bool { return slices.Equal(b.key, key) })
	if index < 0 && len(batches) < keptPerRun {
		fresh, err := k.pool.take()
		if err != nil {
			return nil, err
		}
		batches = append(batches, fresh)
		k.byStart[start] = batches
	}
	if index < 0 {
		index = len(batches) - 1
	}
	chosen := batches[index]
	copy(batches[1:], batches[:index])
	batches[0] = chosen
	return chosen, nil
}

func (k *keptBatches) Close() error {
	for _, batches := range k.byStart {
		for _, b := range batches {
			k.pool.giveBack(b)
		}
	}
	return nil
}
