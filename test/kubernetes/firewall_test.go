//go:build kubernetes && linux

package kubernetes

import (
	"fmt"
	"strings"
)

// firewall returns nftables rules that enforce the policies' ingress rules between pods.
// The sandbox itself reaches every pod, as a pod's own machine does.
func firewall(policies []networkPolicy, pods []pod) string {
	var accepts, drops strings.Builder
	for _, policy := range policies {
		for _, target := range pods {
			if !(policyPeer{PodSelector: &policy.Spec.PodSelector}).includes(policy, target) {
				continue
			}
			fmt.Fprintf(&drops, "ip daddr %s drop\n", target.Status.PodIP)
			for _, rule := range policy.Spec.Ingress {
				for _, source := range sources(policy, rule.From, pods) {
					for _, port := range rule.Ports {
						fmt.Fprintf(&accepts, "ip saddr %s ip daddr %s %s dport %d accept\n", source, target.Status.PodIP, strings.ToLower(port.Protocol), port.Port)
					}
				}
			}
		}
	}
	return fmt.Sprintf(`table ip policies
flush table ip policies
table ip policies {
chain rules {
type filter hook forward priority 0
ct state established,related accept
%s%s}
}
`, &accepts, &drops)
}

func sources(policy networkPolicy, peers []policyPeer, pods []pod) (addresses []string) {
	if len(peers) == 0 {
		return []string{"0.0.0.0/0"}
	}
	for _, peer := range peers {
		for _, p := range pods {
			if peer.includes(policy, p) {
				addresses = append(addresses, p.Status.PodIP)
			}
		}
	}
	return addresses
}

// includes knows a namespace only by the label that has its name.
func (peer policyPeer) includes(policy networkPolicy, p pod) bool {
	inNamespace := p.Metadata.Namespace == policy.Metadata.Namespace
	if peer.NamespaceSelector != nil {
		inNamespace = peer.NamespaceSelector.matches(map[string]string{"kubernetes.io/metadata.name": p.Metadata.Namespace})
	}
	return p.Status.PodIP != "" && inNamespace && (peer.PodSelector == nil || peer.PodSelector.matches(p.Metadata.Labels))
}
