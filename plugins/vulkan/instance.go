package vulkan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
	"github.com/ireerun/ireerun/sdk/dylib"
)

const (
	loaderName      = "libvulkan.so.1"
	validationLayer = "VK_LAYER_KHRONOS_validation"
	// Without this extension, the loader hides devices that have only a part of Vulkan.
	portabilityExtension = "VK_KHR_portability_enumeration"

	installAdvice = "install the Vulkan driver for your GPU (on Debian and Ubuntu, mesa-vulkan-drivers for AMD and Intel), " +
		"and check that vulkaninfo lists it"
)

// instance is Vulkan, started.
type instance struct {
	vk     *vk.InstanceCommands
	handle vk.Handle
}

func newInstance(settings hal.Settings) (*instance, error) {
	loader, err := findLoader(settings.Options.Paths(libraryPathOption))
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
		return nil, hal.Errorf(hal.Unavailable, "%s is too old, since %w; update it", loaderName, err)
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
		return fmt.Errorf("%w; install %s (on Debian and Ubuntu, vulkan-validationlayers), or turn the option %s off",
			err, validationLayer, validationOption)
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
	return hal.Errorf(hal.Unavailable, "no Vulkan device was found (%s)%s; %s", cause, variables, installAdvice)
}

// findLoader opens the first that works. Once the user names places, only those count.
func findLoader(places []string) (*vk.Loader, error) {
	paths := []string{loaderName}
	if len(places) > 0 {
		paths = nil
	}
	for _, place := range places {
		if info, err := os.Stat(place); err == nil && info.IsDir() {
			place = filepath.Join(place, loaderName)
		}
		if absolute, err := filepath.Abs(place); err == nil {
			place = absolute // The system would search for a bare name.
		}
		paths = append(paths, place)
	}
	var tried strings.Builder
	for _, path := range paths {
		loader, err := vk.Load(path)
		if err == nil {
			return loader, nil
		}
		fmt.Fprintf(&tried, "\n  %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
	}
	return nil, hal.Errorf(hal.Unavailable, "Vulkan's loader was not found or cannot be used; install it (on Debian and Ubuntu, libvulkan1), "+
		"or give its folder or file with --vulkan_libvulkan_search_path or the device option %s. Tried:%s", libraryPathOption, tried.String())
}
