//! Symbols as people write them. Those of C++ are mangled in an object.

use cpp_demangle::{DemangleOptions, Symbol};

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // The demangler would also read a C name such as `f` as the name of a type.
    if !symbol.starts_with("_Z") {
        return None;
    }
    Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

/// Such as `nn::fill(signed char*, int)`, which tells overloads apart.
pub(crate) fn readable(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new().no_return_type()).unwrap_or_else(|| symbol.into())
}

/// A function's name alone, such as `nn::fill`, and without the suffixes that GCC gives its specialised copies.
pub(crate) fn short(symbol: &str) -> String {
    let plain = symbol.split('.').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    demangle(plain, DemangleOptions::new().no_params().no_return_type()).unwrap_or_else(|| plain.into())
}

/// Whether a symbol is of C++, and this is its name in either of those forms.
pub(crate) fn is_cpp_name(symbol: &str, name: &str) -> bool {
    symbol.starts_with("_Z") && (short(symbol) == name || readable(symbol) == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpp_symbols_change() {
        assert_eq!(readable("_ZN2nn4fillEPai"), "nn::fill(signed char*, int)");
        assert_eq!(short("_ZN2nn4fillEPai.constprop.0"), "nn::fill");
        assert_eq!(["f", "i.part.0", "_Zbroken", ".L1"].map(short), ["f", "i", "_Zbroken", ".L1"]);
    }
}
