package vulkan

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
	"github.com/ireerun/ireerun/sdk/dylib"
)

const (
	validationLayer = "VK_LAYER_KHRONOS_validation"
	// Without this extension, the loader hides devices that have only a part of Vulkan.
	portabilityExtension = "VK_KHR_portability_enumeration"
)

// instance is Vulkan, started.
type instance struct {
	vk     *vk.InstanceCommands
	handle vk.Handle
}

func newInstance(settings hal.Settings) (*instance, error) {
	loader, err := thisSystem.findLoader(settings.Options.Paths(libraryPathOption))
	if err != nil {
		return nil, err
	}
	info := vk.InstanceCreateInfo{
		Header: vk.Of(vk.TypeInstanceCreateInfo),
		PApplicationInfo: &vk.ApplicationInfo{
			Header:           vk.Of(vk.TypeApplicationInfo),
			PApplicationName: vk.Text("ireerun"),
			APIVersion:       vk.Version13,
		},
	}
	if settings.Options.Bool(validationOption) {
		info.EnabledLayerCount = 1
		info.PpEnabledLayerNames = vk.Texts([]string{validationLayer})
	}
	extensions, err := listExtensions(&loader.EnumerateInstanceExtensionProperties, nil)
	if err != nil {
		return nil, explainStart(err)
	}
	if slices.Contains(extensions, portabilityExtension) {
		info.Flags = vk.EnumeratePortability
		info.EnabledExtensionCount = 1
		info.PpEnabledExtensionNames = vk.Texts([]string{portabilityExtension})
	}
	i := new(instance)
	if err := loader.CreateInstance.Do(&info, nil, &i.handle); err != nil {
		return nil, explainStart(err)
	}
	i.vk, err = loader.Bind(i.handle)
	if err != nil {
		return nil, hal.Errorf(hal.Unavailable, "%s is too old, since %w; update it", thisSystem.libraries[0], err)
	}
	return i, nil
}

func (i *instance) close() { i.vk.DestroyInstance.Call(i.handle, nil) }

func listExtensions(enumerate *vk.Function, args ...any) ([]string, error) {
	extensions, err := vk.List(enumerate, vk.ExtensionProperties{}, args...)
	var names []string
	for i := range extensions {
		names = append(names, dylib.Text(extensions[i].ExtensionName[:]))
	}
	return names, err
}

func explainStart(err error) error {
	switch {
	case errors.Is(err, vk.ErrorLayerNotPresent):
		return fmt.Errorf("%w; install %s (%s), or turn the option %s off",
			err, validationLayer, thisSystem.layersSource, validationOption)
	case errors.Is(err, vk.ErrorIncompatibleDriver):
		return noDevice(err.Error())
	}
	return fmt.Errorf("starting Vulkan: %w", err)
}

func noDevice(cause string) error {
	var variables string
	for _, name := range []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE"} {
		if value, set := os.LookupEnv(name); set {
			variables += fmt.Sprintf(", with %s=%q", name, value)
		}
	}
	return hal.Errorf(hal.Unavailable, "no Vulkan device was found (%s)%s; "+
		"install the Vulkan driver for your GPU (%s), and check that vulkaninfo lists it", cause, variables, thisSystem.driverSource)
}
