//go:build !windows

package vulkan

import "time"

var origin = time.Now()

// uptime returns the time since some fixed moment.
func uptime() time.Duration { return time.Since(origin) }
