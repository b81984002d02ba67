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
	root, err := p.or()
	if err != nil {
		return nil, err
	}
	if p.token.kind != tokenEnd {
		return nil, p.expected(`"and", "or" or the end`)
	}
	return &Filter{root, p.needs}, nil
}

type parser struct {
	scanner
	depth int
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
	// A chain such as ((a or b) or c) becomes one flat list.
	joined, ok := first.(*junction)
	if decisive := word == "or"; !ok || joined.decisive != decisive {
		joined = &junction{decisive, []node{first}}
	}
	for p.token.is(word) {
		if err := p.advance(); err != nil {
			return nil, err
		}
		next, err := operand()
		if err != nil {
			return nil, err
		}
		joined.operands = append(joined.operands, next)
	}
	return joined, nil
}

func (p *parser) unary() (node, error) {
	opener := p.token
	if opener.kind != tokenOpen && !opener.is("not") {
		return p.comparison()
	}
	if p.depth == MaxDepth {
		return nil, p.errorAt(opener.offset, `parentheses and "not" may nest at most %d deep`, MaxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	if err := p.advance(); err != nil {
		return nil, err
	}
	if opener.is("not") {
		operand, err := p.unary()
		return negation{operand}, err
	}
	inner, err := p.or()
	if err != nil {
		return nil, err
	}
	if p.token.kind != tokenClose {
		return nil, p.expected(`"and", "or" or ")"`)
	}
	return inner, p.advance()
}

func (p *parser) operand() (token, error) {
	operand := p.token
	if operand.kind != tokenWord && operand.kind != tokenLiteral {
		return operand, p.expected("a property or a constant")
	}
	return operand, p.advance()
}

func (p *parser) comparison() (node, error) {
	left, err := p.operand()
	if err != nil {
		return nil, err
	}
	if left.kind == tokenWord && p.token.kind == tokenOpen && !isKeyword(left.text) {
		return p.call(left)
	}
	op, ok := operators[p.token.text]
	if !ok {
		return p.lone(left)
	}
	if err := p.advance(); err != nil {
		return nil, err
	}
	right, err := p.operand()
	switch {
	case err != nil:
		return nil, err
	case left.kind == right.kind:
		return nil, p.errorAt(left.offset, "a comparison needs one property and one constant, but has %v and %v", left, right)
	case left.kind == tokenWord:
		return &comparison{p.rules.Canonical(left.text), op, right.value}, nil
	default:
		return &comparison{p.rules.Canonical(right.text), op.mirrored(), left.value}, nil
	}
}

// lone interprets an operand that no operator follows, which must be one that can be a Boolean.
func (p *parser) lone(operand token) (node, error) {
	complete := p.token.kind == tokenEnd || p.token.kind == tokenClose || p.token.is("and") || p.token.is("or")
	name := p.rules.Canonical(operand.text)
	system := name == entity.PartitionKey || name == entity.RowKey || name == entity.Timestamp
	switch {
	case operand.kind == tokenWord && isKeyword(operand.text):
		return nil, p.errorAt(operand.offset, "expected a property or a constant, but found %v", operand)
	case complete && operand.value.Type() == entity.TypeBoolean:
		return constant(operand.value.Bool()), nil
	case complete && operand.kind == tokenWord && !system:
		return &comparison{operand.text, equal, entity.Boolean(true)}, nil
	default:
		return nil, p.expected("eq, ne, gt, ge, lt or le")
	}
}
