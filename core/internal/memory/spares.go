package memory

// spares keeps a few unused values, so that a warm call allocates none. It is cheaper than a sync.Pool under a lock that
// is held anyway.
type spares[T any] []*T

func (s *spares[T]) take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	value := (*s)[last]
	*s = (*s)[:last]
	return value
}

func (s *spares[T]) give(value *T) {
	const most = 64
	if len(*s) < most {
		*s = append(*s, value)
	}
}
