package settings

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strings"
	"unicode/utf8"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

const (
	maxPolicies       = 5
	maxPolicyIDLength = 64
)

type signedIdentifiers struct {
	XMLName xml.Name           `xml:"SignedIdentifiers"`
	Items   []signedIdentifier `xml:"SignedIdentifier"`
}

type signedIdentifier struct {
	ID           string `xml:"Id"`
	AccessPolicy *accessPolicy
}

type accessPolicy struct {
	Start      string `xml:",omitempty"`
	Expiry     string `xml:",omitempty"`
	Permission string `xml:",omitempty"`
}

// DecodePolicies reads the body of Set Table ACL.
func DecodePolicies(body []byte) ([]*clusterpb.AccessPolicy, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, nil
	}
	var document signedIdentifiers
	if err := decode(body, &document); err != nil {
		return nil, err
	}
	if count := len(document.Items); count > maxPolicies {
		return nil, invalid("There are %d access policies; the limit is %d.", count, maxPolicies)
	}
	var policies []*clusterpb.AccessPolicy
	for _, item := range document.Items {
		policy, err := item.policy()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(policies, func(p *clusterpb.AccessPolicy) bool { return p.Id == item.ID }) {
			return nil, invalid("Two access policies have the Id %q.", item.ID)
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

func (s signedIdentifier) policy() (policy *clusterpb.AccessPolicy, err error) {
	if length := utf8.RuneCountInString(s.ID); length == 0 || length > maxPolicyIDLength {
		return nil, invalid("An access policy needs an Id of 1 to %d characters, not %.80q.", maxPolicyIDLength, s.ID)
	}
	policy = &clusterpb.AccessPolicy{Id: s.ID}
	if s.AccessPolicy == nil {
		return policy, nil
	}
	if permissions := strings.TrimSpace(s.AccessPolicy.Permission); permissions != "" {
		if len(permissions) > len("raud") || strings.Trim(permissions, "raud") != "" {
			return nil, invalid("The Permission of the access policy %q must be letters from raud, not %.20q.", s.ID, permissions)
		}
		policy.Permissions = &permissions
	}
	if policy.Start, err = s.parseTime("Start", s.AccessPolicy.Start); err != nil {
		return nil, err
	}
	policy.Expiry, err = s.parseTime("Expiry", s.AccessPolicy.Expiry)
	return policy, err
}

func (s signedIdentifier) parseTime(name, text string) (*int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	ticks, ok := entity.ParseTicks(text)
	if !ok || ticks < entity.MinTicks || ticks > entity.MaxTicks {
		return nil, invalid("The %s of the access policy %q must be a time in the years 1601 to 9999, such as 2024-05-17T09:30:00Z, not %.40q.", name, s.ID, text)
	}
	return new(int64(ticks)), nil
}

// EncodePolicies returns the answer to Get Table ACL.
func EncodePolicies(policies []*clusterpb.AccessPolicy) []byte {
	var document signedIdentifiers
	for _, policy := range policies {
		item := signedIdentifier{ID: policy.Id}
		if terms := (accessPolicy{formatTime(policy.Start), formatTime(policy.Expiry), policy.GetPermissions()}); terms != (accessPolicy{}) {
			item.AccessPolicy = &terms
		}
		document.Items = append(document.Items, item)
	}
	return encode(document)
}

func formatTime(ticks *int64) string {
	if ticks == nil {
		return ""
	}
	return entity.Ticks(*ticks).Time().Format("2006-01-02T15:04:05.0000000Z")
}
