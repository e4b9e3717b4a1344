package vulkan

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const (
	descriptorFormat = "vulkan-spirv-fb"
	addressFormat    = "vulkan-spirv-bda-v1"

	budgetExtension = "VK_EXT_memory_budget"

	usualStreams = 4
	mostStreams  = 16
)

// device is an open device. It is a [hal.Importer], a [hal.Pinner] and a [hal.Asynchronous].
type device struct {
	instance *instance
	settings hal.Settings
	physical *physical
	features featureSet
	info     hal.DeviceInfo

	vk      *vk.DeviceCommands
	handle  vk.Handle
	streams []*stream

	memory vk.PhysicalDeviceMemoryProperties
	// unified means that the device's own memory is mapped, and importable that it can use the host's.
	unified, importable bool
	// allocated is the bytes of all buffers, and buffers how many there have been.
	allocated atomic.Int64
	buffers   atomic.Uint64

	pins          pinSet
	pages         pagePool
	batches       batchPool
	pipelineCache pipelineCache
	// uniformLayout is that of a descriptor set with one uniform buffer, which a [rewrite] of a kernel takes.
	uniformLayout   vk.Handle
	subgroupWarning sync.Once
}

// open leaves what it has made for destroy, if it fails.
func (d *device) open() (err error) {
	options := d.settings.Options
	d.physical, err = d.instance.choose(d.settings.Path)
	if err != nil {
		return err
	}
	d.features = supportedFeatures(d.instance.vk, d.physical)
	if err := d.features.withhold(options.Text(withholdOption)); err != nil {
		return err
	}
	streams := cmp.Or(int(options.Int(streamsOption)), min(d.physical.queues, usualStreams))
	if streams < 1 || streams > mostStreams {
		return hal.Errorf(hal.InvalidArgument, "the option %s is %d; it must be from 0 to %d", streamsOption, streams, mostStreams)
	}
	if options.Bool(synchronousOption) {
		streams = 1
	}
	queues, err := d.create(min(streams, d.physical.queues))
	if err != nil {
		return fmt.Errorf("opening %s: %w", d.physical.name, err)
	}
	for slot := range streams {
		d.streams = append(d.streams, newStream(d, slot, queues[slot%len(queues)]))
	}
	d.pages.device = d
	d.batches.device = d
	d.pipelineCache.open(d)
	d.uniformLayout, err = d.newSetLayout([]descriptor{{kind: vk.UniformBuffer}})
	if err != nil {
		return err
	}
	d.surveyMemory()
	return d.describe()
}

// isRobust reports whether descriptors keep kernels within their buffers.
func (d *device) isRobust() bool {
	return d.settings.Options.Bool(robustOption) || d.settings.Sandboxed
}

// create makes the logical device, and returns its queues.
func (d *device) create(queueCount int) ([]*queue, error) {
	p := d.physical
	// A device that lists the last must have it turned on.
	wanted := []string{hostMemoryExtension, budgetExtension, matrixExtension, bfloat16Extension, "VK_KHR_portability_subset"}
	extensions := slices.DeleteFunc(wanted, func(name string) bool { return !p.has(name) })
	features := d.features.chain(p)
	if d.isRobust() {
		features.base.Features.RobustBufferAccess = 1
	}
	priorities := slices.Repeat([]float32{0.5}, queueCount)
	info := vk.DeviceCreateInfo{
		Header:               vk.Of(vk.TypeDeviceCreateInfo),
		QueueCreateInfoCount: 1,
		PQueueCreateInfos: &vk.DeviceQueueCreateInfo{
			Header:           vk.Of(vk.TypeDeviceQueueCreateInfo),
			QueueFamilyIndex: uint32(p.family),
			QueueCount:       uint32(queueCount),
			PQueuePriorities: &priorities[0],
		},
		EnabledExtensionCount:   uint32(len(extensions)),
		PpEnabledExtensionNames: vk.Texts(extensions),
	}
	info.Add(&features.base.Header)
	handle, err := d.instance.vk.CreateDevice.Create(p.handle, &info)
	if err != nil {
		return nil, err
	}
	d.vk, err = d.instance.vk.Bind(handle)
	if err != nil {
		return nil, hal.Errorf(hal.Unavailable, "%w; update its driver", err)
	}
	d.handle = handle
	queues := make([]*queue, queueCount)
	for i := range queues {
		queues[i] = new(queue)
		d.vk.GetDeviceQueue.Call(d.handle, p.family, i, &queues[i].handle)
	}
	return queues, nil
}

func (d *device) describe() error {
	limits := &d.physical.properties.Limits
	queries, err := d.queries()
	d.info = hal.DeviceInfo{
		Name:        d.physical.name,
		IDs:         []string{"vulkan"},
		Formats:     []string{descriptorFormat},
		Queries:     queries,
		MemoryBytes: int64(d.memory.MemoryHeaps[d.ownHeap()].Size),
		// The grid has no limit here, since one past the device's runs in pieces.
		Limits: hal.Limits{
			Block:            limits.MaxComputeWorkGroupSize,
			BlockThreads:     limits.MaxComputeWorkGroupInvocations,
			SharedMemory:     int64(limits.MaxComputeSharedMemorySize),
			Constants:        int(limits.MaxPushConstantsSize / 4),
			Bindings:         maxBindings,
			BindingAlignment: int64(limits.MinStorageBufferOffsetAlignment),
		},
	}
	if d.features["bufferDeviceAddress"] && d.features["shaderInt64"] {
		d.info.Formats = append(d.info.Formats, addressFormat)
	}
	return err
}

func (d *device) Info() hal.DeviceInfo { return d.info }

func (d *device) Close() error {
	d.destroy()
	return nil
}

func (d *device) destroy() {
	if d.handle != 0 {
		for _, s := range d.streams {
			s.destroy()
		}
		d.batches.destroy()
		d.pages.destroy()
		d.vk.DestroyDescriptorSetLayout.Call(d.handle, d.uniformLayout, nil)
		d.vk.DestroyDevice.Call(d.handle, nil)
	}
	d.instance.close()
}
