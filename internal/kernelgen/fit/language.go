package main

// A lane is where a kernel's body runs: on one of sixteen independent problems. Its methods, and
// those of the numbers that it hands out, emit code. All arithmetic is float32, and never fused.
type lane struct{ target }

// A target turns the language into one kind of code. Numbers, conditions and indexes are of its own types.
type target interface {
	constant(c float32) any
	parameter(name string) any
	apply(op operation, operands ...any) any
	// search returns how many of 15 rising thresholds a number is not below, as an index for pick.
	search(v any, thresholds [15]float32) any
	pick(table [16]float32, index any) any

	// declare makes a variable. A hot one deserves a register.
	declare(initial any, hot bool) any
	read(variable any) any
	assign(variable, v any)
	// load and store reach element index+offset of a parameter. A nil index is 0.
	load(array string, index any, offset int) any
	store(array string, index any, offset int, v any)

	// branch makes the assignments and stores of body happen only where the condition holds.
	branch(condition any, body func())
	// skipUnless may leave out body where the condition does not hold: running it there must change nothing.
	skipUnless(condition any, body func())
	// loop counts to n or, if n is 0, through the array x.
	loop(n int, body func(index any))
	// loopOver goes through a parameter that is a list of plain numbers, which is not empty.
	loopOver(list string, body func(v any))
}

type operation int

const (
	add operation = iota
	subtract
	multiply
	divide
	squareRoot
	magnitude
	negate
	lesser  // a if a < b, else b
	greater // a if a > b, else b
	// lowByte truncates to an integer and keeps its low eight bits; of NaN and Inf that is 0, as on x86.
	lowByte
	// roundAway rounds halves away from zero, and is otherwise lowByte.
	roundAway
	// bound prepares a whole number as a limit of nearest.
	bound
	// nearest is ggml's nearest_int, with its answers for NaN and Inf, between two bounds.
	nearest

	isLess
	isEqual
	isUnequal
	both
)

// A number is a float32 in each lane.
type number struct {
	k lane
	v any
}

// A condition is true or false in each lane.
type condition number

func (k lane) number(c float32) number { return number{k, k.constant(c)} }

// argument returns a float32 parameter.
func (k lane) argument(name string) number { return number{k, k.parameter(name)} }

func (a number) op(op operation, others ...number) number {
	operands := []any{a.v}
	for _, b := range others {
		operands = append(operands, b.v)
	}
	return number{a.k, a.k.apply(op, operands...)}
}

func (a number) plus(b number) number    { return a.op(add, b) }
func (a number) minus(b number) number   { return a.op(subtract, b) }
func (a number) times(b number) number   { return a.op(multiply, b) }
func (a number) over(b number) number    { return a.op(divide, b) }
func (a number) squared() number         { return a.times(a) }
func (a number) inverse() number         { return a.k.number(1).over(a) }
func (a number) abs() number             { return a.op(magnitude) }
func (a number) atMost(b number) number  { return a.op(lesser, b) }
func (a number) atLeast(b number) number { return a.op(greater, b) }

func (a number) below(b number) condition   { return condition(a.op(isLess, b)) }
func (a number) equals(b number) condition  { return condition(a.op(isEqual, b)) }
func (a number) differs(b number) condition { return condition(a.op(isUnequal, b)) }
func (a number) positive() condition        { return a.k.number(0).below(a) }
func (a number) nonZero() condition         { return a.differs(a.k.number(0)) }

func (c condition) and(d condition) condition { return condition(number(c).op(both, number(d))) }

func (k lane) when(c condition, body func()) { k.branch(c.v, body) }

// orZero returns v where the condition holds, and 0 elsewhere.
func (k lane) orZero(c condition, v number) number {
	result := k.register(k.number(0))
	k.when(c, func() { result.set(v) })
	return result.get()
}

// A codeRange is the whole numbers that a code may be.
type codeRange struct{ lowest, highest number }

func between(lowest, highest number) codeRange { return codeRange{lowest.op(bound), highest.op(bound)} }

// The least and the most that ggml's nearest_int returns.
const leastLevel, mostLevel = -1 << 22, 1<<22 - 1

func (k lane) unbounded() codeRange { return between(k.number(leastLevel), k.number(mostLevel)) }

// nearest rounds v to even, into the range.
func (r codeRange) nearest(v number) number { return v.op(nearest, r.lowest, r.highest) }

// A variable is a number that changes. What get returns is good until the next set.
type variable struct {
	k lane
	v any
}

// variable is for what inner loops only read, and register for what they change.
func (k lane) variable(initial number) variable { return variable{k, k.declare(initial.v, false)} }
func (k lane) register(initial number) variable { return variable{k, k.declare(initial.v, true)} }

// kept moves a number out of the registers, of which AVX2 has too few.
func (a number) kept() number { return a.k.variable(a).get() }

func (v variable) get() number  { return number{v.k, v.k.read(v.v)} }
func (v variable) set(n number) { v.k.assign(v.v, n.v) }
func (v variable) add(n number) { v.set(v.get().plus(n)) }

// A place is an index into the arrays.
type place struct {
	k      lane
	index  any
	offset int
}

// first is the place of an array's first vector, and of a parameter that is one vector.
func (k lane) first() place { return place{k: k} }

func (p place) further(n int) place        { return place{p.k, p.index, p.offset + n} }
func (p place) of(array string) number     { return number{p.k, p.k.load(array, p.index, p.offset)} }
func (p place) set(array string, v number) { p.k.store(array, p.index, p.offset, v.v) }

// each visits every place of the array x, and repeat the first n.
func (k lane) each(body func(at place)) { k.repeat(0, body) }

func (k lane) repeat(n int, body func(at place)) {
	k.loop(n, func(index any) { body(place{k: k, index: index}) })
}

// eachTrial visits the numbers of the parameter trials.
func (k lane) eachTrial(body func(trial number)) {
	k.loopOver("trials", func(v any) { body(number{k, v}) })
}

// sum adds up a term for each place, in order.
func (k lane) sum(term func(at place) number) number {
	total := k.register(k.number(0))
	k.each(func(at place) { total.add(term(at)) })
	return total.get()
}
