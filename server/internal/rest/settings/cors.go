package settings

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"trestle/proto/clusterpb"
)

const (
	maxCorsRules      = 5
	maxCorsBytes      = 2 << 10
	maxCorsItems      = 64
	maxCorsPrefixes   = 2
	maxCorsItemLength = 256
)

var corsMethods = []string{"DELETE", "GET", "HEAD", "MERGE", "OPTIONS", "PATCH", "POST", "PUT"}

type cors struct {
	Rules []corsRule `xml:"CorsRule"`
}

// Each field is required, though the lists of headers may be empty.
type corsRule struct {
	AllowedMethods, AllowedOrigins, AllowedHeaders, ExposedHeaders *string
	MaxAgeInSeconds                                                *uint32
}

func (c *cors) proto() (*clusterpb.ServiceProperties_Cors, error) {
	if c == nil {
		return nil, nil
	}
	if len(c.Rules) > maxCorsRules {
		return nil, invalid("There are %d CORS rules; the limit is %d.", len(c.Rules), maxCorsRules)
	}
	parsed, size := &clusterpb.ServiceProperties_Cors{}, 0
	for _, r := range c.Rules {
		if slices.Contains([]*string{r.AllowedMethods, r.AllowedOrigins, r.AllowedHeaders, r.ExposedHeaders}, nil) || r.MaxAgeInSeconds == nil {
			return nil, invalid("A CorsRule needs AllowedMethods, AllowedOrigins, AllowedHeaders, ExposedHeaders and MaxAgeInSeconds.")
		}
		rule := &clusterpb.ServiceProperties_CorsRule{
			AllowedMethods: splitList(*r.AllowedMethods), AllowedOrigins: splitList(*r.AllowedOrigins),
			AllowedHeaders: splitList(*r.AllowedHeaders), ExposedHeaders: splitList(*r.ExposedHeaders),
			MaxAgeSeconds: *r.MaxAgeInSeconds,
		}
		if err := checkRule(rule); err != nil {
			return nil, err
		}
		parsed.Rules = append(parsed.Rules, rule)
		size += len(*r.AllowedMethods) + len(*r.AllowedOrigins) + len(*r.AllowedHeaders) + len(*r.ExposedHeaders)
	}
	if size > maxCorsBytes {
		return nil, invalid("The CORS rules have %d bytes of text; the limit is %d.", size, maxCorsBytes)
	}
	return parsed, nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func checkRule(rule *clusterpb.ServiceProperties_CorsRule) error {
	if len(rule.AllowedMethods) == 0 || len(rule.AllowedOrigins) == 0 || len(rule.AllowedOrigins) > maxCorsItems {
		return invalid("A CorsRule needs at least one method, and 1 to %d origins.", maxCorsItems)
	}
	for _, method := range rule.AllowedMethods {
		if !slices.Contains(corsMethods, method) {
			return invalid("AllowedMethods has %.20q, which is not one of %s.", method, strings.Join(corsMethods, ", "))
		}
	}
	for _, item := range slices.Concat(rule.AllowedOrigins, rule.AllowedHeaders, rule.ExposedHeaders) {
		if len(item) > maxCorsItemLength {
			return invalid("The origin or header that starts %.40q has %d characters; the limit is %d.", item, len(item), maxCorsItemLength)
		}
	}
	return cmp.Or(checkHeaders("AllowedHeaders", rule.AllowedHeaders), checkHeaders("ExposedHeaders", rule.ExposedHeaders))
}

func checkHeaders(field string, headers []string) error {
	if exact, prefixes := partitionHeaders(headers); len(exact) > maxCorsItems || len(prefixes) > maxCorsPrefixes {
		return invalid("%s has %d names and %d prefixes; the limits are %d and %d.",
			field, len(exact), len(prefixes), maxCorsItems, maxCorsPrefixes)
	}
	return nil
}

func partitionHeaders(headers []string) (exact, prefixes []string) {
	for _, header := range headers {
		if strings.HasSuffix(header, "*") {
			prefixes = append(prefixes, header)
		} else {
			exact = append(exact, header)
		}
	}
	return exact, prefixes
}

func corsOf(c *clusterpb.ServiceProperties_Cors) *cors {
	join := func(lists ...[]string) *string { return new(strings.Join(slices.Concat(lists...), ",")) }
	shown := &cors{}
	for _, rule := range c.GetRules() {
		shown.Rules = append(shown.Rules, corsRule{
			join(rule.AllowedMethods), join(rule.AllowedOrigins),
			join(partitionHeaders(rule.AllowedHeaders)), join(partitionHeaders(rule.ExposedHeaders)),
			new(rule.MaxAgeSeconds),
		})
	}
	return shown
}
