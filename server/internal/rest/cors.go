package rest

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/server/internal/rest/batch"
)

type corsRule = clusterpb.ServiceProperties_CorsRule

// fetchCORS runs before authentication, since a browser needs CORS headers to read a refusal too.
func (c *call) fetchCORS(ctx context.Context) error {
	if c.http.Header.Get("Origin") == "" && !c.cacheable() {
		return nil
	}
	account, err := c.router.Account(ctx, c.account)
	if errcode.Is(err, errcode.AuthenticationFailed) {
		return nil // An unknown account looks like one without rules.
	}
	c.corsRules = account.GetProperties().GetCors().GetRules()
	return err
}

func (c *call) cacheable() bool {
	return c.http.Method == http.MethodGet || c.http.Method == http.MethodHead
}

// matchCORS returns the first rule for an origin and a method, or nil. Only a wildcard matches a missing origin.
func (c *call) matchCORS(origin, method string) *corsRule {
	for _, rule := range c.corsRules {
		if slices.Contains(rule.AllowedMethods, method) && (allowsAnyOrigin(rule) || origin != "" && slices.Contains(rule.AllowedOrigins, origin)) {
			return rule
		}
	}
	return nil
}

func allowsAnyOrigin(rule *corsRule) bool { return slices.Contains(rule.AllowedOrigins, "*") }

// listsHeader reports whether name is among patterns, of which any that ends in * is a prefix.
func listsHeader(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
		}
		return strings.EqualFold(name, pattern)
	})
}

func (c *call) preflight() (response, error) {
	origin, method := c.http.Header.Get("Origin"), c.http.Header.Get("Access-Control-Request-Method")
	if origin == "" || method == "" {
		return response{}, errcode.New(errcode.MissingRequiredHeader, "A preflight request needs Origin and Access-Control-Request-Method.")
	}
	rule := c.matchCORS(origin, method)
	if rule == nil {
		return response{}, errcode.New(errcode.CorsPreflightFailure, "No CORS rule allows %.20q from the origin %.200q.", method, origin)
	}
	requested := listItems(c.http.Header.Values("Access-Control-Request-Headers"))
	for _, name := range requested {
		if !listsHeader(rule.AllowedHeaders, name) {
			return response{}, errcode.New(errcode.CorsPreflightFailure,
				"The first CORS rule for this origin and method does not allow the header %.80q.", name)
		}
	}
	answer := newResponse(http.StatusOK)
	answer.Add("Access-Control-Allow-Origin", origin)
	answer.Add("Access-Control-Allow-Methods", method)
	answer.Add("Access-Control-Allow-Headers", strings.Join(requested, ","))
	answer.Add("Access-Control-Max-Age", strconv.FormatUint(uint64(rule.MaxAgeSeconds), 10))
	answer.Add("Access-Control-Allow-Credentials", "true")
	return answer, nil
}

var sameOrigin = http.NewCrossOriginProtection()

// refuseCrossOriginPost gives a POST from another origin the verdict that its preflight would have had. A browser sends
// one with no preflight unless it has a header such as Authorization, and any page can make a SAS of a published key.
func (c *call) refuseCrossOriginPost() error {
	if !c.KeyIsPublished || c.http.Method != http.MethodPost || c.http.Header.Get("Authorization") != "" || sameOrigin.Check(c.http) == nil {
		return nil
	}
	if origin := c.http.Header.Get("Origin"); c.matchCORS(origin, http.MethodPost) == nil {
		return errcode.New(errcode.CorsPreflightFailure,
			"No CORS rule allows POST from the origin %.200q, and a development server lets no other web page write.", origin)
	}
	return nil
}

func (c *call) addCORS(answer *response) {
	if len(c.corsRules) == 0 || c.http.Method == http.MethodOptions {
		return
	}
	origin := c.http.Header.Get("Origin")
	if rule := c.matchCORS(origin, c.http.Method); rule != nil {
		// Browsers know no prefixes, so the rule's are spelt out from the answer's own headers.
		var exposed []string
		for _, field := range append(slices.Clip(answer.Header), batch.Field{Name: "Date"}) {
			if listsHeader(rule.ExposedHeaders, field.Name) {
				exposed = append(exposed, field.Name)
			}
		}
		answer.Add("Access-Control-Expose-Headers", strings.Join(exposed, ","))
		if allowsAnyOrigin(rule) {
			answer.Add("Access-Control-Allow-Origin", "*")
			return
		}
		answer.Add("Access-Control-Allow-Origin", origin)
		answer.Add("Access-Control-Allow-Credentials", "true")
	}
	if c.cacheable() {
		answer.Add("Vary", "Origin")
	}
}
