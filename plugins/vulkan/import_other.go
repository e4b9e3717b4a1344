//go:build !unix && !windows

package vulkan

import "errors"

func withSharedPage(func(page []byte) error) error { return errors.ErrUnsupported }
