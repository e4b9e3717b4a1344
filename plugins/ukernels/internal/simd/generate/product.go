package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const tileRows = 6

// arithmetic is what sets one kind of product apart.
type arithmetic struct {
	isBytes bool
	// leftMasks, if any, divide each step of a row into parts that are multiplied in turn.
	leftMasks   []uint32
	multiplyAdd func(left, right, sum vector)
}

func (t target) products() {
	floats := arithmetic{multiplyAdd: func(left, right, sum vector) { VFMADD231PS(right, left, sum) }}
	t.product("floatProduct", floats)
	if t.avx512() {
		vnni := func(left, right, sum vector) { VPDPBUSD(right, left, sum) }
		t.product("vnniProduct", arithmetic{isBytes: true, multiplyAdd: vnni})
		return
	}
	t.tiles("floatRow", floats, 1, stripBytes/t.bytes())
	ones := repeated(0x00010001)
	pairs := func(left, right, sum vector) {
		products := t.vector()
		VPMADDUBSW(right, left, products)
		VPMADDWD(ones, products, products)
		VPADDD(products, sum, sum)
	}
	t.product("smallByteProduct", arithmetic{isBytes: true, multiplyAdd: pairs})
	// The sum of a pair of products saturates at 16 bits, unless one of the two is 0.
	t.product("byteProduct", arithmetic{isBytes: true, multiplyAdd: pairs, leftMasks: []uint32{0x00FF00FF, 0xFF00FF00}})
}

var repeats = map[uint32]operand.Mem{}

// repeated returns an AVX2 vector in memory, for a loop that has no register to spare.
func repeated(word uint32) operand.Mem {
	if _, ok := repeats[word]; !ok {
		repeats[word] = GLOBL(string(newLabel("repeated")), RODATA|NOPTR)
		for i := range 8 {
			DATA(4*i, operand.U32(word))
		}
	}
	return repeats[word]
}

func (t target) product(name string, a arithmetic) {
	widest := 2
	if t.avx512() {
		widest = 4
	}
	t.tiles(name, a, tileRows, widest)
}

// tiles writes one for each number of vectors and of rows, and the branches that choose among them.
func (t target) tiles(name string, a arithmetic, tallest, widest int) {
	t.takes(name, "Product")
	state := tile{target: t, arithmetic: a, starts: AllocLocal(8), runs: AllocLocal(8)}
	for state.width = widest; state.width > 0; state.width-- {
		compare(field("Columns"), (state.width-1)*t.lanes)
		unless(JLE, func() {
			for state.height = tallest; state.height > 0; state.height-- {
				repeat(field("Rows"), state.height, state.write)
			}
			finish()
		})
	}
	finish()
}

// tile is height rows of width vectors of sums.
type tile struct {
	target
	arithmetic
	height, width int
	// starts and runs are on the stack, since the steps take all the registers.
	starts, runs operand.Mem
}

func (t tile) write() {
	sums := make([][]vector, t.height)
	for row := range sums {
		for range t.width {
			sums[row] = append(sums[row], t.zero())
		}
	}
	t.sum(sums)
	if t.isBytes {
		t.dequantize(sums)
	}
	ifSet("Bias", func() { t.byColumn(sums, "Bias", VADDPS) })
	t.store(sums)
	addField("Starts", "TileStride", 1)
}

func (t tile) sum(sums [][]vector) {
	MOVQ(loadField("Starts"), t.starts)
	MOVQ(loadField("Runs"), t.runs)
	right, rightStep := loadField("Right"), loadField("RightStep")
	ahead, aheadStep := loadField("Ahead"), loadField("AheadStep")
	leftStep := loadField("LeftStep")
	repeat(t.runs, 1, func() {
		table := load(t.starts)
		var rows []reg.Register
		for row := range t.height {
			rows = append(rows, load(at(table, 8*row)))
		}
		ADDQ(operand.U32(8*tileRows), t.starts)
		offset := loadField("Offset")
		repeat(loadField("Steps"), 1, func() {
			t.step(sums, rows, offset, right)
			PREFETCHT1(at(ahead, 0))
			if t.width > 2 {
				PREFETCHT1(at(ahead, 64))
			}
			ADDQ(leftStep, offset)
			ADDQ(rightStep, right)
			ADDQ(aheadStep, ahead)
		})
	})
	MOVQ(ahead, field("Ahead"))
}

func (t tile) step(sums [][]vector, rows []reg.Register, offset, right reg.Register) {
	if t.height == 1 && !t.isBytes { // The columns need no registers.
		left := t.broadcast(operand.Mem{Base: rows[0], Index: offset, Scale: 1})
		for i, sum := range sums[0] {
			VFMADD231PS(at(right, i*t.bytes()), left, sum)
		}
		return
	}
	var columns []vector
	for i := range t.width {
		columns = append(columns, t.all().load(at(right, i*t.bytes())))
	}
	for row, start := range rows {
		if t.avx512() && t.width == 1 && !t.isBytes { // Each element is used once, so it needs no register.
			VFMADD231PS_BCST(operand.Mem{Base: start, Index: offset, Scale: 1}, columns[0], sums[row][0])
			continue
		}
		for part := range max(len(t.leftMasks), 1) {
			left := t.broadcast(operand.Mem{Base: start, Index: offset, Scale: 1})
			if t.leftMasks != nil {
				VPAND(repeated(t.leftMasks[part]), left, left)
			}
			for i, column := range columns {
				t.multiplyAdd(left, column, sums[row][i])
			}
		}
	}
}

// byColumn combines each sum with its column's element of a field.
func (t tile) byColumn(sums [][]vector, name string, combine func(...operand.Op)) {
	base := loadField(name)
	for i := range t.width {
		values := t.all().load(at(base, i*t.bytes()))
		for _, row := range sums {
			combine(values, row[i], row[i])
		}
	}
}

func (t tile) dequantize(sums [][]vector) {
	t.byColumn(sums, "ColumnTerms", VPADDD)
	ifSet("RowTerms", func() {
		terms, zeros := loadField("RowTerms"), loadField("ColumnZeros")
		for row := range sums {
			term := t.broadcast(at(terms, 4*row))
			for i, sum := range sums[row] {
				product := t.vector()
				VPMULLD(at(zeros, i*t.bytes()), term, product)
				VPADDD(product, sum, sum)
			}
		}
		ADDQ(operand.U32(4*t.height), field("RowTerms"))
	})
	for _, sum := range slices.Concat(sums...) {
		VCVTDQ2PS(sum, sum)
	}
	t.byColumn(sums, "Scales", VMULPS)
}

func (t tile) store(sums [][]vector) {
	lastCount := loadField("Columns")
	SUBQ(operand.U32((t.width-1)*t.lanes), lastCount)
	last := t.first(lastCount)
	ifSet("Addend", func() {
		t.byPlace(sums, "Addend", last, func(l lanes, sum vector, place operand.Mem) { VADDPS(l.operand(place), sum, sum) })
	})
	t.clamp(slices.Concat(sums...)...)
	if t.avx512() {
		t.byPlace(sums, "Out", last, lanes.store)
		return
	}
	// AVX2's masked store is very slow on AMD's processors.
	compare(lastCount, t.lanes)
	unless(JL, func() { t.byPlace(sums, "Out", t.all(), lanes.store) })
	compare(lastCount, t.lanes)
	unless(JGE, func() { t.byPlace(sums, "Out", last, lanes.store) })
}

// byPlace visits each sum with its place in the matrix at a field, and moves that on to the next tile.
func (t tile) byPlace(sums [][]vector, name string, last lanes, visit func(lanes, vector, operand.Mem)) {
	base, stride := loadField(name), loadField("OutStride")
	for _, row := range sums {
		for i, sum := range row {
			l := t.all()
			if i == t.width-1 {
				l = last
			}
			visit(l, sum, at(base, i*t.bytes()))
		}
		ADDQ(stride, base)
	}
	MOVQ(base, field(name))
}
