//! Judges the addresses that a host resolves to.

use std::net::IpAddr;

use crate::system::http::AddressScope;

/// Whether a request may go to `address`. `named_host` is the URL's host, if a rule names it.
///
/// Where a cloud hands out credentials, the rule must name the address itself.
pub(super) fn is_permitted(address: IpAddr, named_host: Option<&str>) -> bool {
    match AddressScope::of(address) {
        AddressScope::Public => true,
        AddressScope::Private => named_host.is_some(),
        AddressScope::Metadata => named_host.is_some_and(|host| host.trim_matches(['[', ']']).parse() == Ok(address)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_address_needs_a_rule_that_names_its_host() {
        let permits = |address: &str, host| is_permitted(address.parse().unwrap(), host);
        assert!(permits("93.184.216.34", None));
        assert!(!permits("10.1.2.3", None) && permits("10.1.2.3", Some("intranet")));
        for address in ["169.254.0.7", "fe80::1", "100.100.100.200"] {
            assert!(!permits(address, Some("example.com")) && permits(address, Some(address)), "{address}");
        }
    }
}
