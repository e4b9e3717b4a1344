package config

import (
	"regexp"
	"strings"
)

// To IREE, hip://0,1 is one device with a queue on each GPU. Here a device is one GPU, so it stands for two devices.

var (
	gpuURI  = regexp.MustCompile(`^(hip|cuda)://`)
	gpuPath = regexp.MustCompile(`^([0-9]+|GPU-[0-9a-fA-F-]+)$`)
)

// splitList splits text at its commas. A GPU that follows another's URI gets a URI of its own.
func splitList(text string) []string {
	items := []string{}
	previous := ""
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		if gpuPath.MatchString(item) {
			item = gpuURI.FindString(previous) + item
		}
		items = append(items, item)
		previous = item
	}
	return items
}

// splitGPUs replaces each list of GPUs among names by a URI for each.
func (s *Settings) splitGPUs(names []string) []string {
	var split []string
	for _, name := range names {
		uris := gpusOf(name)
		split = append(split, uris...)
		if len(uris) > 1 && s.Logger != nil {
			s.Logger.Warn(name + " opens one device for each GPU; a module for one device runs all its queues on the first")
		}
	}
	return split
}

// gpusOf returns a URI for each GPU of a list such as hip://0,1. Any other name is returned as it is.
func gpusOf(name string) []string {
	prefix := gpuURI.FindString(name)
	var uris []string
	for _, path := range splitList(strings.TrimPrefix(name, prefix)) {
		uris = append(uris, prefix+strings.TrimPrefix(path, prefix))
	}
	if prefix == "" || len(uris) == 0 {
		return []string{name}
	}
	return uris
}
