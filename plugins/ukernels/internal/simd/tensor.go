package simd

//go:generate go run -C generate . -tensor -out ../tensor_amd64.s -stubs ../tensor_amd64.go -pkg simd

// Tensor is the loops of the tensor kernels, for one instruction set.
type Tensor struct {
	Name string
	// Floats multiplies floats. Bytes multiplies unsigned bytes by signed ones, and SmallBytes may need those to lie
	// from -64 to 64.
	Floats, Bytes, SmallBytes Multiplier

	LeakyRelu, Gelu, TanhGelu, Swish, HardSwish, ScaleColumns func(Block)

	Exponentiate       func(Scores)
	Normalize          func(Row)
	Depthwise, MaxPool func(Window)
	Blend              func(Corners)
	Measure, Quantize  func(Values)
	// ToWinograd and FromWinograd are by the side of a tile of results, which is 2 or 4.
	ToWinograd, FromWinograd map[int]func(Transform)
	// Transpose is [Set.Columns32].
	Transpose Transfer
	// SetControl sets the thread's floating-point control word, and returns what it was.
	SetControl func(word uint32) uint32
}

// Multiplier is a loop for products of up to Columns columns.
type Multiplier struct {
	Columns int
	Loop    func(Product)
	// Row, if it is set, takes all the columns of a single row, and so reads the weights in their order.
	Row func(Product)
}

func (m Multiplier) takesWhole(p *Product) bool { return p.Rows == 1 && m.Row != nil }

// Multiply takes up to [StripColumns] columns.
func (m Multiplier) Multiply(p Product) {
	if m.takesWhole(&p) {
		m.Row(p)
		return
	}
	for p.Columns > m.Columns {
		part := p
		part.Columns = m.Columns
		m.Loop(part)
		p.skipColumns(m.Columns)
	}
	m.Loop(p)
}

func (p *Product) skipColumns(count int) {
	p.Columns -= count
	for _, address := range [...]*uintptr{&p.Right, &p.ColumnTerms, &p.ColumnZeros, &p.Scales, &p.Bias, &p.Addend, &p.Out} {
		if *address != 0 {
			*address += uintptr(4 * count)
		}
	}
	p.Ahead += uintptr(p.AheadStep * p.Runs * p.Steps * ((p.Rows + TileRows - 1) / TileRows))
}

// Tiles returns how many tiles Multiply works out.
func (m Multiplier) Tiles(p *Product) int {
	if m.takesWhole(p) {
		return 1
	}
	return (p.Columns + m.Columns - 1) / m.Columns * ((p.Rows + TileRows - 1) / TileRows)
}

// Tensors returns those that this CPU can run, with the best last. There may be none.
func Tensors() []*Tensor { return tensorSets() }
