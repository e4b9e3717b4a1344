package inference

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows"
)

// explainListening puts the cause before Windows's own words, which do not name it.
func explainListening(err error) error {
	switch {
	case errors.Is(err, windows.WSAEADDRINUSE):
		return fmt.Errorf("the address is already in use (%w)", err)
	case errors.Is(err, windows.WSAEACCES):
		return fmt.Errorf("the port is reserved, as by Hyper-V or WSL, or another program holds it (%w)", err)
	}
	return err
}
