package tablecopy

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"trestle/server/internal/restclient"
)

const maxPolicies = 5

// policy is a table's stored access policy.
type policy struct {
	ID    string      `xml:"Id"`
	Terms policyTerms `xml:"AccessPolicy"`
}

type policyTerms struct {
	Start      string `xml:",omitempty"`
	Expiry     string `xml:",omitempty"`
	Permission string `xml:",omitempty"`
}

type policyList struct {
	XMLName  xml.Name `xml:"SignedIdentifiers"`
	Policies []policy `xml:"SignedIdentifier"`
}

func policyRequest(method, table string) restclient.Request {
	return restclient.Request{Method: method, Path: "/" + url.PathEscape(table), Query: url.Values{"comp": {"acl"}}, ContentType: "application/xml"}
}

var errNoPolicies = errors.New("the service has no access policies")

// doPolicies returns errNoPolicies, and tells the user, if the service lacks the operation, as Cosmos DB does.
// The protocol has no one answer for that. A refused credential or a failure is never taken for it.
func (s *service) doPolicies(ctx context.Context, r restclient.Request) (restclient.Answer, error) {
	a, err := s.do(ctx, r)
	switch a.Status {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if refused, ok := errors.AsType[*restclient.RefusalError](err); ok && refused.Code != "TableNotFound" && !strings.HasPrefix(refused.Code, "InvalidXml") {
			s.notifyOnce("Access policies are left out: the %s has none, and answered %d %s.", s.role, refused.Status, refused.Code)
			return a, errNoPolicies
		}
	}
	return a, err
}

func (s *service) policies(ctx context.Context, table string) ([]policy, error) {
	a, err := s.doPolicies(ctx, policyRequest(http.MethodGet, table))
	if err != nil {
		return nil, fmt.Errorf("read the access policies: %w", err)
	}
	var list policyList
	if err := xml.Unmarshal(a.Body, &list); err != nil {
		return nil, fmt.Errorf("the %s's access policies: %w", s.role, err)
	}
	for i := range list.Policies {
		for _, text := range []*string{&list.Policies[i].Terms.Start, &list.Policies[i].Terms.Expiry} {
			if *text == "" {
				continue
			}
			instant, err := parseTime(*text)
			if err != nil {
				return nil, fmt.Errorf("the %s's access policies: %w", s.role, err)
			}
			*text = instant.Format("2006-01-02T15:04:05.0000000Z")
		}
	}
	return list.Policies, nil
}

func (s *service) setPolicies(ctx context.Context, table string, policies []policy) error {
	list, err := xml.Marshal(policyList{Policies: policies})
	if err == nil {
		r := policyRequest(http.MethodPut, table)
		r.Body = append([]byte(xml.Header), list...)
		_, err = s.doPolicies(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("set the access policies: %w", err)
	}
	return nil
}

func indexOfPolicy(policies []policy, id string) int {
	return slices.IndexFunc(policies, func(p policy) bool { return p.ID == id })
}

// mergePolicies treats policies as entities are treated, since removing or changing one revokes the signatures that name it.
func mergePolicies(source, target []policy, overwrite bool) ([]policy, error) {
	merged := slices.Clone(target)
	for _, p := range source {
		switch i := indexOfPolicy(merged, p.ID); {
		case i < 0:
			merged = append(merged, p)
		case merged[i] != p && !overwrite:
			return nil, fmt.Errorf("the target has a different access policy named %q, which only --overwrite replaces", p.ID)
		default:
			merged[i] = p
		}
	}
	if len(merged) > maxPolicies {
		return nil, fmt.Errorf("with the target's own there would be %d access policies, and the limit is %d", len(merged), maxPolicies)
	}
	return merged, nil
}

func comparePolicies(source, target []policy) (differences []string) {
	for _, p := range source {
		if i := indexOfPolicy(target, p.ID); i < 0 {
			differences = append(differences, fmt.Sprintf("access policy %q: only in the source", p.ID))
		} else if target[i] != p {
			differences = append(differences, fmt.Sprintf("access policy %q: %+v in the source, %+v in the target", p.ID, p.Terms, target[i].Terms))
		}
	}
	for _, p := range target {
		if indexOfPolicy(source, p.ID) < 0 {
			differences = append(differences, fmt.Sprintf("access policy %q: only in the target", p.ID))
		}
	}
	return differences
}
