package link

import (
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// sharePage makes a page and its bells, sends them to the plugin, and names them in the request.
// The caller lets go of them with [wire.UnmapPage].
func sharePage(process *supervisor.Process, request *wire.OpenRequest) ([]byte, error) {
	file, err := platform.Create(wire.PageSize)
	if err != nil {
		return nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	defer file.Close()
	page, err := platform.Map(file, wire.PageSize, true)
	if err != nil {
		return nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	request.Page = NewID()
	err = process.SendFile(request.Page, file)
	if err == nil {
		request.Bells, err = shareBells(process, wire.PageAt(page))
	}
	if err != nil {
		wire.UnmapPage(page)
		return nil, err
	}
	return page, nil
}

func shareBells(process *supervisor.Process, page *wire.Page) (tags []uint64, err error) {
	files, err := wire.NewBells()
	if err != nil {
		return nil, status.Errorf(status.ResourceExhausted, "%w", err)
	}
	page.AttachBells(files)
	for _, file := range files {
		tag := NewID()
		if err := process.SendFile(tag, file); err != nil {
			return nil, err
		}
		tags = append(tags, tag)
	}
	return tags, nil
}
