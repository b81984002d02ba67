package filter

import (
	"unicode/utf8"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const (
	// MaxBytes is the length of the longest filter.
	MaxBytes = 64 << 10
	// MaxDepth is how deeply parentheses and "not" may nest.
	// Query builders add a pair of parentheses for each condition that they append.
	MaxDepth = 1000
)

// Parse reads a filter. Blank text gives one that matches everything. An error is an *errcode.Error.
func Parse(text string) (*Filter, error) { return ParseFor(text, entity.Rules{}) }

// ParseFor is Parse for a table with rules of its own.
func ParseFor(text string, rules entity.Rules) (*Filter, error) {
	return parse(scanner{text: text, rules: rules})
}

// ParseChecked is for text that has passed ParseFor on another node. Its result doesn't depend on which letters
// this node's version of Unicode has, so replicas agree on it.
func ParseChecked(text string, ignoreCase bool) (*Filter, error) {
	return parse(scanner{text: text, rules: entity.Rules{ExtendedTypes: true, IgnoreCase: ignoreCase}, checked: true})
}

func parse(s scanner) (*Filter, error) {
	text := s.text
	if len(text) > MaxBytes {
		return nil, errcode.New(errcode.InvalidInput, "The filter has %d bytes; the limit is %d (64 KiB).", len(text), MaxBytes)
	}
	if !utf8.ValidString(text) {
		return nil, errcode.New(errcode.InvalidInput, "The filter is not valid UTF-8.")
	}
	p := parser{scanner: s}
	if err := p.advance(); err != nil {
		return nil, err
	}
	if p.token.kind == tokenEnd {
		return &Filter{root: constant(true)}, nil
	}
	root, err := p.condition(p.or())
	if err != nil {
		return nil, err
	}
	if p.token.kind != tokenEnd {
		return nil, p.expected(`"and", "or" or the end`)
	}
	return &Filter{root, p.needs}, nil
}

// A parser's methods return a nil node for a bare property or constant, since only what follows any parentheses
// around that says whether it is compared, or is a condition by itself.
type parser struct {
	scanner
	depth int
	// bare is the property or constant that was read last.
	bare token
}

func (p *parser) expected(what string) error {
	return p.errorAt(p.token.offset, "expected %s, but found %v", what, p.token)
}

func (p *parser) or() (node, error)  { return p.junction("or", p.and) }
func (p *parser) and() (node, error) { return p.junction("and", p.unary) }

func (p *parser) junction(word string, operand func() (node, error)) (node, error) {
	first, err := operand()
	if err != nil || !p.token.is(word) {
		return first, err
	}
	if first, err = p.condition(first, nil); err != nil {
		return nil, err
	}
	// A chain such as ((a or b) or c) becomes one flat list.
	joined, ok := first.(*junction)
	if decisive := word == "or"; !ok || joined.decisive != decisive {
		joined = &junction{decisive, []node{first}}
	}
	for p.token.is(word) {
		if err := p.advance(); err != nil {
			return nil, err
		}
		next, err := p.condition(operand())
		if err != nil {
			return nil, err
		}
		joined.operands = append(joined.operands, next)
	}
	return joined, nil
}

func (p *parser) unary() (node, error) {
	if p.token.is("not") {
		operand, err := p.condition(p.nested(p.unary))
		return negated(operand), err
	}
	left, err := p.operand()
	for err == nil && operators[p.token.text] != 0 {
		left, err = p.comparison(left)
	}
	return left, err
}

// negated cancels two negations, since indexes serve no condition that is under one.
func negated(n node) node {
	switch n := n.(type) {
	case negation:
		return n.operand
	case constant:
		return !n
	default:
		return negation{n}
	}
}

// nested passes a parenthesis or a "not", and reads what follows it.
func (p *parser) nested(read func() (node, error)) (node, error) {
	if p.depth == MaxDepth {
		return nil, p.errorAt(p.token.offset, `parentheses and "not" may nest at most %d deep`, MaxDepth)
	}
	if err := p.advance(); err != nil {
		return nil, err
	}
	p.depth++
	inner, err := read()
	p.depth--
	return inner, err
}

func (p *parser) operand() (node, error) {
	switch p.token.kind {
	case tokenOpen:
		inner, err := p.nested(p.or)
		if err == nil && p.token.kind == tokenClose {
			return inner, p.advance()
		}
		if _, err := p.condition(inner, err); err != nil {
			return nil, err
		}
		return nil, p.expected(`"and", "or" or ")"`)
	case tokenWord, tokenLiteral:
		p.bare = p.token
		if err := p.advance(); err != nil || p.bare.kind != tokenWord || p.token.kind != tokenOpen || isKeyword(p.bare.text) {
			return nil, err
		}
		return p.call(p.bare)
	default:
		return nil, p.expected("a property or a constant")
	}
}

// comparison reads an operator and its right side.
func (p *parser) comparison(left node) (node, error) {
	first, operator := p.bare, p.token
	if err := p.advance(); err != nil {
		return nil, err
	}
	right, err := p.operand()
	if err != nil {
		return nil, err
	}
	return p.compare(left, right, &first, &operator)
}

// compare takes first for a left side that is nil, and p.bare for such a right side.
func (p *parser) compare(left, right node, first, operator *token) (node, error) {
	op, second := operators[operator.text], &p.bare
	switch {
	case left != nil && right != nil:
		return nil, p.errorAt(operator.offset, onlyBooleans)
	case left != nil:
		return p.test(left, operator, second)
	case right != nil:
		return p.test(right, operator, first)
	case first.isBoolean() && second.isBoolean():
		return p.test(constant(first.value.Bool()), operator, second)
	case first.kind == second.kind:
		return nil, p.errorAt(first.offset, "a comparison needs one property and one constant, but has %v and %v", *first, *second)
	case first.kind == tokenWord:
		return &comparison{p.rules.Canonical(first.text), op, second.value}, nil
	default:
		return &comparison{p.rules.Canonical(second.text), op.mirrored(), first.value}, nil
	}
}

const onlyBooleans = "a condition can be compared only with true or false, by eq or ne"

// test reduces "(A lt 3) eq true" and the like to the condition or its negation, so that they are planned as those are.
func (p *parser) test(condition node, operator, other *token) (node, error) {
	switch {
	case !operator.is("eq") && !operator.is("ne"):
		return nil, p.errorAt(operator.offset, onlyBooleans)
	case !other.isBoolean():
		return nil, p.errorAt(other.offset, "expected true or false, but found %v", *other)
	case other.value.Bool() == operator.is("eq"):
		return condition, nil
	default:
		return negated(condition), nil
	}
}

// condition passes on a method's results, except that a bare operand must now be one that can be a Boolean.
func (p *parser) condition(read node, err error) (node, error) {
	if read != nil || err != nil {
		return read, err
	}
	complete := p.token.kind == tokenEnd || p.token.kind == tokenClose || p.token.is("and") || p.token.is("or")
	name := p.rules.Canonical(p.bare.text)
	system := name == entity.PartitionKey || name == entity.RowKey || name == entity.Timestamp
	switch {
	case p.bare.kind == tokenWord && isKeyword(p.bare.text):
		return nil, p.errorAt(p.bare.offset, "expected a property or a constant, but found %v", p.bare)
	case complete && p.bare.isBoolean():
		return constant(p.bare.value.Bool()), nil
	case complete && p.bare.kind == tokenWord && !system:
		return &comparison{p.bare.text, equal, entity.Boolean(true)}, nil
	default:
		return nil, p.expected("eq, ne, gt, ge, lt or le")
	}
}
