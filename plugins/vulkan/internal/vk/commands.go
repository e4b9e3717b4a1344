package vk

import (
	"errors"

	"github.com/ireerun/ireerun/sdk/dylib"
)

// Loader is the library through which Vulkan's drivers are reached.
type Loader struct {
	LoaderCommands
	lookUp Function
}

// LoaderCommands need no instance.
type LoaderCommands struct {
	CreateInstance                       Function
	EnumerateInstanceExtensionProperties Function
}

// Load opens a loader.
func Load(path string) (*Loader, error) {
	library, err := dylib.Open(path)
	if err != nil {
		return nil, err
	}
	const name = "vkGetInstanceProcAddr"
	l := &Loader{lookUp: Function{name: name, address: library.Function(name)}}
	if !l.lookUp.Exists() {
		return nil, errors.New("it has no " + name + ", so it is another library")
	}
	return l, bind(&l.LoaderCommands, &l.lookUp, 0)
}

// InstanceCommands are those of an instance and its physical devices.
type InstanceCommands struct {
	CreateDevice                                    Function
	DestroyInstance                                 Function
	EnumerateDeviceExtensionProperties              Function
	EnumeratePhysicalDevices                        Function
	GetDeviceProcAddr                               Function
	GetPhysicalDeviceCooperativeMatrixPropertiesKHR Function `vk:"optional"`
	GetPhysicalDeviceFeatures2                      Function
	GetPhysicalDeviceMemoryProperties2              Function
	GetPhysicalDeviceProperties                     Function
	GetPhysicalDeviceProperties2                    Function
	GetPhysicalDeviceQueueFamilyProperties          Function
}

// Bind returns the commands of an instance.
func (l *Loader) Bind(instance Handle) (*InstanceCommands, error) {
	commands := new(InstanceCommands)
	return commands, bind(commands, &l.lookUp, instance)
}

// DeviceCommands are those of a device and its objects.
type DeviceCommands struct {
	AllocateCommandBuffers            Function
	AllocateDescriptorSets            Function
	AllocateMemory                    Function
	BeginCommandBuffer                Function
	BindBufferMemory                  Function
	CmdBindDescriptorSets             Function
	CmdBindPipeline                   Function
	CmdCopyBuffer                     Function
	CmdDispatch                       Function
	CmdFillBuffer                     Function
	CmdPipelineBarrier                Function
	CmdPushConstants                  Function
	CreateBuffer                      Function
	CreateCommandPool                 Function
	CreateComputePipelines            Function
	CreateDescriptorPool              Function
	CreateDescriptorSetLayout         Function
	CreateFence                       Function
	CreatePipelineCache               Function
	CreatePipelineLayout              Function
	CreateShaderModule                Function
	DestroyBuffer                     Function
	DestroyCommandPool                Function
	DestroyDescriptorPool             Function
	DestroyDescriptorSetLayout        Function
	DestroyDevice                     Function
	DestroyFence                      Function
	DestroyPipeline                   Function
	DestroyPipelineCache              Function
	DestroyPipelineLayout             Function
	DestroyShaderModule               Function
	EndCommandBuffer                  Function
	FreeMemory                        Function
	GetBufferDeviceAddress            Function
	GetBufferMemoryRequirements       Function
	GetDeviceQueue                    Function
	GetFenceStatus                    Function
	GetMemoryHostPointerPropertiesEXT Function `vk:"optional"`
	GetPipelineCacheData              Function
	MapMemory                         Function
	QueueSubmit                       Function
	ResetCommandPool                  Function
	ResetDescriptorPool               Function
	ResetFences                       Function
	UpdateDescriptorSets              Function
	WaitForFences                     Function
}

// Bind returns the commands of a device.
func (c *InstanceCommands) Bind(device Handle) (*DeviceCommands, error) {
	commands := new(DeviceCommands)
	return commands, bind(commands, &c.GetDeviceProcAddr, device)
}

// QueueFamilies returns those of a physical device.
func (c *InstanceCommands) QueueFamilies(physical Handle) []QueueFamilyProperties {
	var count uint32
	c.GetPhysicalDeviceQueueFamilyProperties.Call(physical, &count, nil)
	families := make([]QueueFamilyProperties, count)
	c.GetPhysicalDeviceQueueFamilyProperties.Call(physical, &count, families)
	return families[:count]
}
