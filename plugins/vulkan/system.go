package vulkan

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// system says where an operating system keeps Vulkan, and where its users get each part.
type system struct {
	// libraries are the loader's file names, best first.
	libraries []string
	// folders are tried after the system's own search.
	folders []string

	loaderSource, driverSource, layersSource string
}

var thisSystem = systemNamed(runtime.GOOS)

func systemNamed(name string) system {
	switch name {
	case "windows":
		return system{
			libraries:    []string{"vulkan-1.dll"},
			loaderSource: "it comes with the graphics driver from your GPU's maker",
			driverSource: "it is part of the graphics driver from the GPU's maker",
			layersSource: "it is part of the Vulkan SDK",
		}
	case "darwin":
		return system{
			libraries:    []string{"libvulkan.1.dylib", "libMoltenVK.dylib"}, // MoltenVK also works with no loader.
			folders:      []string{"/opt/homebrew/lib", "/usr/local/lib"},
			loaderSource: "the Vulkan SDK, or Homebrew's molten-vk",
			driverSource: "MoltenVK, from the Vulkan SDK or Homebrew's molten-vk",
			layersSource: "it is part of the Vulkan SDK",
		}
	default:
		return system{
			libraries:    []string{"libvulkan.so.1"},
			loaderSource: "on Debian and Ubuntu, libvulkan1",
			driverSource: "on Debian and Ubuntu, mesa-vulkan-drivers for AMD and Intel",
			layersSource: "on Debian and Ubuntu, vulkan-validationlayers",
		}
	}
}

// candidates lists what to load. Once the user names places, only those count.
func (s system) candidates(places []string) []string {
	var paths []string
	if len(places) == 0 {
		paths = slices.Clone(s.libraries)
		places = s.folders
	}
	for i, place := range places {
		if place == "" {
			continue // It would stand for the working folder.
		}
		if place == "file" && i < len(places)-1 {
			continue // Except on Windows, a list of paths is split at the colon of this mark.
		}
		place = strings.TrimPrefix(place, "file:")
		if absolute, err := filepath.Abs(place); err == nil {
			place = absolute // The system would search for a bare name.
		}
		if info, err := os.Stat(place); err != nil || !info.IsDir() {
			paths = append(paths, place)
			continue
		}
		for _, name := range s.libraries {
			paths = append(paths, filepath.Join(place, name))
		}
	}
	return paths
}

// findLoader opens the first that works.
func (s system) findLoader(places []string) (*vk.Loader, error) {
	var tried strings.Builder
	for _, path := range s.candidates(places) {
		loader, err := vk.Load(path)
		if err == nil {
			return loader, nil
		}
		fmt.Fprintf(&tried, "\n  %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
	}
	return nil, hal.Errorf(hal.Unavailable, "Vulkan's loader was not found or cannot be used; install it (%s), "+
		"or give its folder or file with --vulkan_libvulkan_search_path or the device option %s. Tried:%s",
		s.loaderSource, libraryPathOption, tried.String())
}
