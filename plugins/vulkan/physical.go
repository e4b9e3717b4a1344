package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
	"github.com/ireerun/ireerun/sdk/dylib"
)

const hostMemoryExtension = "VK_EXT_external_memory_host"

// physical is a device that Vulkan lists.
type physical struct {
	index  int
	handle vk.Handle
	name   string
	// unusable says why the device cannot be opened. The fields after properties are then not set.
	unusable      string
	properties    vk.PhysicalDeviceProperties
	vulkan11      vk.PhysicalDeviceVulkan11Properties
	subgroups     vk.PhysicalDeviceSubgroupSizeControlProperties
	hostMemory    vk.PhysicalDeviceExternalMemoryHostPropertiesEXT
	extensions    []string
	largestBuffer int64
	// uuid is empty if the device has none that tells it from the others.
	uuid string
	// family is that of the queues to use, and queues is how many it has.
	family, queues int
}

// devices returns all that Vulkan lists, in its order.
func (i *instance) devices() ([]*physical, error) {
	handles, err := vk.List(&i.vk.EnumeratePhysicalDevices, vk.Handle(0), i.handle)
	switch {
	case errors.Is(err, hal.Unavailable): // The loader's answer if no driver finds its hardware.
		return nil, noDevice(err.Error())
	case err != nil:
		return nil, err
	case len(handles) == 0:
		return nil, noDevice("the loader lists none")
	}
	var all []*physical
	holders := map[string]int{}
	for index, handle := range handles {
		p := &physical{index: index, handle: handle}
		if err := p.describe(i.vk); err != nil {
			p.unusable = err.Error()
		}
		holders[p.uuid]++
		all = append(all, p)
	}
	for _, p := range all {
		if holders[p.uuid] > 1 { // As with two drivers for one GPU.
			p.uuid = ""
		}
	}
	return all, nil
}

func (p *physical) describe(commands *vk.InstanceCommands) error {
	commands.GetPhysicalDeviceProperties.Call(p.handle, &p.properties)
	p.name = dylib.Text(p.properties.DeviceName[:])
	if version := p.properties.APIVersion; version < vk.Version12 {
		return fmt.Errorf("it has Vulkan %d.%d, and 1.2 is needed; update its driver", version>>22, version>>12&0x3ff)
	}
	var err error
	p.extensions, err = listExtensions(&commands.EnumerateDeviceExtensionProperties, p.handle, nil)
	if err != nil {
		return err
	}
	chain := vk.PhysicalDeviceProperties2{Header: vk.Of(vk.TypeProperties2)}
	p.vulkan11.SType = vk.TypeVulkan11Properties
	chain.Add(&p.vulkan11.Header)
	buffers := vk.PhysicalDeviceMaintenance4Properties{Header: vk.Of(vk.TypeMaintenance4Properties), MaxBufferSize: math.MaxInt64}
	if p.hasVulkan13() {
		chain.Add(&buffers.Header)
		p.subgroups.SType = vk.TypeSubgroupSizeProperties
		chain.Add(&p.subgroups.Header)
	}
	if p.has(hostMemoryExtension) {
		p.hostMemory.SType = vk.TypeExternalHostProperties
		chain.Add(&p.hostMemory.Header)
	}
	commands.GetPhysicalDeviceProperties2.Call(p.handle, &chain)
	p.largestBuffer = int64(min(p.vulkan11.MaxMemoryAllocationSize, buffers.MaxBufferSize, math.MaxInt64))
	p.uuid = fmt.Sprintf("%x", p.vulkan11.DeviceUUID)
	return p.chooseQueues(commands.QueueFamilies(p.handle))
}

// chooseQueues prefers those that do no graphics, so that kernels and the desktop do not wait for each other.
func (p *physical) chooseQueues(families []vk.QueueFamilyProperties) error {
	for _, mask := range []uint32{vk.QueueCompute | vk.QueueGraphics, vk.QueueCompute} {
		for index, family := range families {
			if family.QueueFlags&mask == vk.QueueCompute && family.QueueCount > 0 {
				p.family = index
				p.queues = int(family.QueueCount)
				return nil
			}
		}
	}
	return errors.New("it has no queue that computes")
}

func (p *physical) has(extension string) bool { return slices.Contains(p.extensions, extension) }

func (p *physical) hasVulkan13() bool { return p.properties.APIVersion >= vk.Version13 }

func (p *physical) isSoftware() bool { return p.properties.DeviceType == vk.CPU }

// sharesHostMemory reports whether the device has no memory but the host's.
func (p *physical) sharesHostMemory() bool {
	return p.isSoftware() || p.properties.DeviceType == vk.IntegratedGPU
}

// rank is lower for a kind of device that is likely to be faster.
func (p *physical) rank() int {
	const other = 0
	return slices.Index([]uint32{vk.DiscreteGPU, vk.IntegratedGPU, vk.VirtualGPU, other, vk.CPU}, p.properties.DeviceType)
}

func (p *physical) path() string {
	if p.uuid == "" {
		return strconv.Itoa(p.index)
	}
	return "GPU-" + p.uuid
}

// matches takes a UUID as any release of IREE or vulkaninfo prints it.
func (p *physical) matches(path string) bool {
	uuid := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(path), "gpu-"), "-", "")
	if p.uuid != "" && uuid == p.uuid {
		return true
	}
	index, err := strconv.Atoi(path)
	return err == nil && index == p.index
}

// usableDevices returns at least one, the default first.
func (i *instance) usableDevices() ([]*physical, error) {
	all, err := i.devices()
	if err != nil {
		return nil, err
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(p *physical) bool { return p.unusable != "" })
	if len(usable) == 0 {
		return nil, hal.Errorf(hal.Unavailable, "no Vulkan device can be used:%s", listDevices(all))
	}
	slices.SortStableFunc(usable, func(a, b *physical) int { return cmp.Compare(a.rank(), b.rank()) })
	return usable, nil
}

// choose returns the device that a path names.
func (i *instance) choose(path string) (*physical, error) {
	if path == "" {
		usable, err := i.usableDevices()
		if err != nil {
			return nil, err
		}
		return usable[0], nil
	}
	all, err := i.devices()
	if err != nil {
		return nil, err
	}
	chosen := slices.IndexFunc(all, func(p *physical) bool { return p.matches(path) })
	if chosen < 0 {
		return nil, hal.Errorf(hal.NotFound, "there is no Vulkan device %q; choose one by its index or UUID:%s", path, listDevices(all))
	}
	p := all[chosen]
	if p.unusable != "" {
		return nil, hal.Errorf(hal.Unavailable, "%s cannot be used: %s", p.name, p.unusable)
	}
	return p, nil
}

func listDevices(all []*physical) string {
	var list strings.Builder
	for _, p := range all {
		fmt.Fprintf(&list, "\n  vulkan://%d: %s", p.index, p.name)
		if p.unusable != "" {
			fmt.Fprintf(&list, ": %s", p.unusable)
		} else if p.uuid != "" {
			fmt.Fprintf(&list, " %s", p.path())
		}
	}
	return list.String()
}
