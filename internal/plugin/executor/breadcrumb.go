package executor

import "github.com/ireerun/ireerun/internal/plugin/wire"

// withBreadcrumb marks in the page that the driver is serving a request, so that a crash can be blamed on that.
func withBreadcrumb[R any](page *wire.Page, id uint64, serve func() (R, error)) (R, error) {
	if id == 0 { // An older host gives a kernel's request none.
		return serve()
	}
	slot := page.ClaimRequest(id)
	if slot == nil {
		return serve()
	}
	returned := false
	defer func() {
		if returned {
			slot.ID.Store(0)
		} else {
			slot.Panicked.Store(1) // The panic goes on, and ends the process.
		}
	}()
	result, err := serve()
	returned = true
	return result, err
}
