//! `#[case("Name", setting = value, flag, …)]` registers a function as a case.
//!
//! Each setting calls the method of its name on `Definition`, which documents them.

use proc_macro::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, Ident, ItemFn, LitStr, Token, parse_macro_input};

struct Settings {
    name: LitStr,
    methods: Vec<Ident>,
    values: Vec<Option<Expr>>,
}

impl Parse for Settings {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut settings = Settings { name: input.parse()?, methods: Vec::new(), values: Vec::new() };
        while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            settings.methods.push(input.parse()?);
            settings.values.push(input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?);
        }
        Ok(settings)
    }
}

#[proc_macro_attribute]
pub fn case(settings: TokenStream, function: TokenStream) -> TokenStream {
    let Settings { name, methods, values } = parse_macro_input!(settings as Settings);
    let function = parse_macro_input!(function as ItemFn);
    let body = &function.sig.ident;
    quote! {
        #function

        #[allow(unsafe_code)]
        const _: () = {
            #[linkme::distributed_slice(crate::harness::DEFINITIONS)]
            static DEFINITION: crate::harness::Definition =
                crate::harness::Definition::new(#name, module_path!(), #body) #(.#methods(#values))*;
        };
    }
    .into()
}
