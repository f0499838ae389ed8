package fakeaws

import (
	"bytes"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"sigs.k8s.io/yaml"
)

// bootSettings are what an image takes from its user data. They are empty if it could not read that.
type bootSettings struct {
	name, endpoint, authority string
	// services and dns are the range of ClusterIPs and the resolver in it. Only nodeadm cannot work them out for IPv4.
	services, dns            string
	needsServices, namedByID bool
}

func (b bootSettings) leadsTo(c *cluster) bool {
	services := netip.MustParsePrefix(c.services())
	dns, _ := netip.ParseAddr(b.dns)
	knowsServices := b.services == c.services() || services.Contains(dns) || !b.needsServices && !c.isIPv6() && b.dns == ""
	return b.endpoint == c.Endpoint && b.authority == c.Authority.Data && knowsServices
}

func readUserData(image, userData string) bootSettings {
	decoded, _ := base64.StdEncoding.DecodeString(userData)
	switch {
	case strings.HasPrefix(image, "bottlerocket-"):
		return readBottlerocket(string(decoded))
	case strings.Contains(image, "al2023"):
		return readNodeConfig(mimePart(decoded, "application/node.eks.aws"))
	}
	return readBootstrap(string(mimePart(decoded, "text/x-shellscript")))
}

func mimePart(document []byte, kind string) []byte {
	message, err := mail.ReadMessage(bytes.NewReader(document))
	if err != nil {
		return nil
	}
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		if content, _ := io.ReadAll(part); part.Header.Get("Content-Type") == kind {
			return content
		}
	}
	return nil
}

func readNodeConfig(document []byte) bootSettings {
	var config struct {
		APIVersion, Kind string
		Spec             struct {
			Cluster      struct{ Name, APIServerEndpoint, CertificateAuthority, CIDR string }
			FeatureGates map[string]bool
		}
	}
	if yaml.Unmarshal(document, &config) != nil || config.APIVersion != "node.eks.aws/v1alpha1" || config.Kind != "NodeConfig" {
		return bootSettings{}
	}
	told := config.Spec.Cluster
	return bootSettings{
		name: told.Name, endpoint: told.APIServerEndpoint, authority: told.CertificateAuthority, services: told.CIDR,
		needsServices: true, namedByID: config.Spec.FeatureGates["InstanceIdNodeName"],
	}
}

func readBootstrap(script string) bootSettings {
	words, _ := shlex.Split(script) // a script that does not parse has no words
	after := func(word string) string {
		if i := slices.Index(words, word); i >= 0 && i+1 < len(words) && strings.HasPrefix(script, "#!") {
			return words[i+1]
		}
		return ""
	}
	return bootSettings{
		name: after("/etc/eks/bootstrap.sh"), endpoint: after("--apiserver-endpoint"), authority: after("--b64-cluster-ca"),
		services: after("--service-ipv6-cidr"), dns: after("--dns-cluster-ip"),
	}
}

func readBottlerocket(document string) bootSettings {
	table, isTOML := strings.CutPrefix(document, "[settings.kubernetes]\n")
	table, _, _ = strings.Cut(table, "\n[")
	value := func(key string) string {
		if found := regexp.MustCompile(`(?m)^` + key + ` = "([^"]*)"$`).FindStringSubmatch(table); isTOML && found != nil {
			return found[1]
		}
		return ""
	}
	return bootSettings{
		name: value("cluster-name"), endpoint: value("api-server"), authority: value("cluster-certificate"),
		dns: value("cluster-dns-ip"), namedByID: value("hostname-override-source") == "instance-id",
	}
}
