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

// splitList splits text at its commas. A list of GPUs stays one item.
func splitList(text string) []string {
	items := []string{}
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		last := len(items) - 1
		if last >= 0 && gpuURI.MatchString(items[last]) && gpuPath.MatchString(item) {
			items[last] += "," + item
		} else if item != "" {
			items = append(items, item)
		}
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
	for item := range strings.SplitSeq(name, ",") {
		if path := strings.TrimPrefix(strings.TrimSpace(item), prefix); path != "" {
			uris = append(uris, prefix+path)
		}
	}
	if prefix == "" || len(uris) == 0 {
		return []string{name}
	}
	return uris
}
