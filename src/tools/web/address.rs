//! Judges the addresses that a host resolves to.

use std::net::{IpAddr, Ipv4Addr};

/// Whether a request may go to `address`. `named_host` is the URL's host, if a rule names it.
///
/// Clouds hand out credentials on link-local addresses, so there the rule must name the address itself.
pub(super) fn is_permitted(address: IpAddr, named_host: Option<&str>) -> bool {
    let is_literal = |host: &str| host.trim_matches(['[', ']']).parse() == Ok(address);
    let is_link_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_public(address) || named_host.is_some_and(|host| !is_link_local || is_literal(host))
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits((u32::from(high) << 16) | u32::from(low)).into())
            }
            // Teredo, and the range for documentation.
            [0x2001, 0 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_address_needs_a_rule_that_names_its_host() {
        let permits = |address: &str, host| is_permitted(address.parse().unwrap(), host);
        for address in ["93.184.216.34", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"] {
            assert!(permits(address, None), "{address}");
        }
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.100.100.200 224.0.0.1 255.255.255.255 \
            ::1 :: fd00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for address in private.split(' ') {
            assert!(!permits(address, None) && permits(address, Some("intranet")), "{address}");
        }
        for address in ["169.254.0.7", "::ffff:169.254.0.7", "fe80::1"] {
            assert!(!permits(address, Some("example.com")) && permits(address, Some(address)), "{address}");
        }
    }
}
