// Command ireerun-loader serves drivers that are shared libraries, for a program that does not embed the loader.
package main

import (
	"fmt"
	"os"

	"github.com/ireerun/ireerun/plugins/loader"
	"github.com/ireerun/ireerun/sdk"
)

func main() {
	sdk.EmbedLoader(loader.Load)
	fmt.Fprintln(os.Stderr, "This is ireerun's loader for libireerun-driver-NAME.so, .dll or .dylib, which ireerun starts by itself.")
	fmt.Fprintln(os.Stderr, "Put it on PATH or in a plugin folder as ireerun-loader.")
	os.Exit(1)
}
