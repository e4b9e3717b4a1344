// Package sdk turns a [hal.Driver] into a plugin. The guide is docs/drivers.md.
//
// A plugin's main is one call to [Serve]. Built as ireerun-driver-NAME, or as ireerun-ukernels-NAME for a microkernel
// provider, it is found in a plugin folder or on PATH. A driver may also be a shared library: see docs/c-drivers.md.
package sdk

import (
	"os"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/executor"
	"github.com/ireerun/ireerun/sdk/internal/sandbox"
)

// Serve makes this process a plugin for driver. It never returns, and exits when its host does.
func Serve(driver hal.Driver) { executor.Main(driver, sandbox.Process{}) }

// Embed lets a program be its own plugins, so that it needs no other binary: the runtime starts one by executing the
// program again, and Embed then serves it and never returns. Call it first in main, or in TestMain, since whatever
// comes before it also runs in every plugin. The first driver embedded is the default device.
//
// It may be called again, to add drivers, and passes over nil ones. A program can also name a plugin's binary at any time, in core.Config.
func Embed(drivers ...hal.Driver) {
	wanted := os.Getenv(discovery.ServeVariable)
	for _, driver := range drivers {
		if driver == nil {
			continue
		}
		if wanted == "" {
			discovery.Embed(driver)
		} else if discovery.KeyOf(driver).BinaryName() == wanted {
			Serve(driver)
		}
	}
}

// EmbedLoader is [Embed] for drivers that are shared libraries, which are found as libireerun-driver-NAME.so wherever
// ireerun-driver-NAME would be. The runtime executes the program again for each, and only that process calls load,
// with the library's path. The stock loader is Load of package plugins/loader. A nil one is passed over.
func EmbedLoader(load func(path string) (hal.Driver, error)) {
	if load == nil {
		return
	}
	wanted := os.Getenv(discovery.ServeVariable)
	if wanted == "" {
		discovery.EmbedLoader()
	} else if key, isLibrary := discovery.KeyOfLibrary(wanted); isLibrary {
		path := os.Getenv(discovery.LibraryVariable)
		executor.MainLoading(key, func() (hal.Driver, error) { return loadAs(key, path, load) }, sandbox.Process{})
	}
}

// loadAs refuses a library that has another driver than the one that it was found as.
func loadAs(key discovery.Key, path string, load func(path string) (hal.Driver, error)) (hal.Driver, error) {
	driver, err := load(path)
	if err != nil {
		return nil, err
	}
	if actual := discovery.KeyOf(driver); actual != key {
		return nil, hal.Errorf(hal.InvalidArgument, "%s has the %v, not %s; name the file %s or the setting drivers.%s.path, "+
			"or change the name in the library", path, actual, key.Name, actual.LibraryName(), actual.Name)
	}
	return driver, nil
}
