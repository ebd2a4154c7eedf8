package pickle

func (m *machine) push(value any) {
	if len(m.stack) == maxStack {
		m.Failf("it stacks up more than the limit of %d values", maxStack)
	}
	m.stack = grown(m.stack, value)
}

// grown is append with doubling at every size, which keeps a long stack or memo from being copied often.
func grown(values []any, value any) []any {
	if len(values) == cap(values) {
		values = append(make([]any, 0, 2*len(values)+16), values...)
	}
	return append(values, value)
}

// floor returns the height of the latest mark, below which nothing may be popped.
func (m *machine) floor() int {
	if len(m.marks) == 0 {
		return 0
	}
	return m.marks[len(m.marks)-1]
}

// popN returns the top n values, valid until the next push.
func (m *machine) popN(n int) []any {
	height := len(m.stack) - n
	if height < m.floor() {
		m.damaged("lacks an operand")
		return make([]any, n)
	}
	popped := m.stack[height:]
	m.stack = m.stack[:height]
	return popped
}

func (m *machine) pop() any { return m.popN(1)[0] }

func (m *machine) top() any {
	if len(m.stack) == m.floor() {
		m.damaged("lacks an operand")
		return nil
	}
	return m.stack[len(m.stack)-1]
}

// popMark returns the values above the latest mark, valid until the next push.
func (m *machine) popMark() []any {
	if len(m.marks) == 0 {
		m.damaged("lacks its mark")
		return nil
	}
	popped := m.popN(len(m.stack) - m.floor())
	m.marks = m.marks[:len(m.marks)-1]
	return popped
}

func (m *machine) appendItems(items []any) {
	target := m.top()
	switch holder := target.(type) {
	case *Set:
		target = (*List)(holder)
	case *Object:
		target = &holder.List
	}
	list := pointerTo[List](m, target)
	list.Items = m.arena.extended(list.Items, items)
}

func (m *machine) setItems(pairs []any) {
	target := m.top()
	if object, ok := target.(*Object); ok {
		target = &object.Dict
	}
	dict := pointerTo[Dict](m, target)
	dict.Pairs = m.arena.extended(dict.Pairs, pairs)
	if len(pairs)%2 != 0 {
		m.damaged("has a key without a value")
	}
}

func (m *machine) call(keywords *Dict) *Object {
	o := m.arena.newObject()
	o.Args = pointerTo[List](m, m.pop()).Items
	o.Class, o.Keywords = m.pop(), keywords
	return o
}

// build gives the object on top of the stack its state.
func (m *machine) build() {
	state := m.pop()
	object, ok := m.top().(*Object)
	if !ok {
		m.damaged(wrongOperand)
		return
	}
	object.State = state
	if m.condense != nil {
		m.stack[len(m.stack)-1] = m.condense(object)
	}
}
