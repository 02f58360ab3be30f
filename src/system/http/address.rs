//! Tells the public Internet from the addresses that a request must not reach by accident.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Who can be reached at an IP address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AddressScope {
    Public,
    /// This machine, a private network, or a reserved range.
    Private,
    /// A link-local address, or another one at which a cloud hands out credentials.
    Metadata,
}

/// The metadata services that are not link-local: Alibaba's, and those of AWS and Google over IPv6.
const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
const AWS_PREFIX: [u16; 2] = [0xfd00, 0xec2];
const GOOGLE_PREFIX: [u16; 2] = [0xfd20, 0xce];

impl AddressScope {
    pub(crate) fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            _ if address.is_link_local() || address == ALIBABA => Self::Metadata,
            [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0 | 2, _]
            | [198, 18 | 19, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        match address.segments() {
            _ if address.is_unicast_link_local() => Self::Metadata,
            [first, second, ..] if [AWS_PREFIX, GOOGLE_PREFIX].contains(&[first, second]) => Self::Metadata,
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                Self::of_v4(Ipv4Addr::from_bits((u32::from(high) << 16) | u32::from(low)))
            }
            // Teredo, and the range for documentation.
            [0x2001, 0 | 0xdb8, ..] => Self::Private,
            [0x2000..0x4000, ..] => Self::Public,
            _ => Self::Private,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_its_scope_in_every_spelling() {
        let public = "93.184.216.34 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808";
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 224.0.0.1 255.255.255.255 \
            ::1 :: fd00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        let metadata = "169.254.0.7 ::ffff:169.254.0.7 64:ff9b::a9fe:7 fe80::1 100.100.100.200 fd00:ec2::7 fd20:ce::7";
        for (addresses, scope) in
            [(public, AddressScope::Public), (private, AddressScope::Private), (metadata, AddressScope::Metadata)]
        {
            for address in addresses.split(' ') {
                assert_eq!(AddressScope::of(address.parse().unwrap()), scope, "{address}");
            }
        }
    }
}
